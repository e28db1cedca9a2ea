# One study on a cluster of its own, which ends with it. It needs KubeRay 1.6, which makes the token.
# Set the image, the study and the store, and apply network-policy.yaml too.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: task-ablation
spec:
  entrypoint: ablata run task-ablation --address auto --store s3://BUCKET/results
  runtimeEnvYAML: |
    env_vars: {RAY_JOB_STOP_WAIT_TIME_S: "60"}
  # A new cluster goes on from the store, so a lost head costs only the steps since the last checkpoints.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    metadata:
      labels: {app.kubernetes.io/part-of: ablata}
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: registry.example.org/ablata:0.1.0
  rayClusterSpec:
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
