# Only Ablata's own pods and the KubeRay operator reach Ray's ports. People use `kubectl port-forward`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ablata
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: ablata}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: ablata}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
