apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: verifyop-failures
spec:
  accessModes: [ReadWriteMany]
  resources:
    # More than MAX_SIZE, because a case is written before older ones are evicted.
    requests: {storage: 15Gi}
