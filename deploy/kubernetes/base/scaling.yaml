apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: verifyop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: verifyop}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    # Test traffic is bursty, so scale down slowly.
    scaleDown: {stabilizationWindowSeconds: 900}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: verifyop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: verifyop}
