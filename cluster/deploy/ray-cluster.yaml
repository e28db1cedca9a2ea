# A cluster that stays, for `ablata submit`. It needs KubeRay 1.6, which makes the token.
# Set the image, and apply network-policy.yaml too.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ablata
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  headGroupSpec:
    serviceType: ClusterIP
    # The head runs the driver, and no training.
    rayStartParams: {num-cpus: "0"}
    template:
      metadata:
        labels: {app.kubernetes.io/part-of: ablata}
      spec:
        containers:
          - name: ray-head
            image: registry.example.org/ablata:0.1.0
            envFrom: [{secretRef: {name: ablata-store}}]
            resources:
              limits: {cpu: "4", memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpus
      replicas: 1
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        metadata:
          labels: {app.kubernetes.io/part-of: ablata}
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: ray-worker
              image: registry.example.org/ablata:0.1.0
              envFrom: [{secretRef: {name: ablata-store}}]
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
