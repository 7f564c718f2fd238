# Headless: a client sees every replica and spreads its calls over them. A cluster IP would
# pin each client's one connection to one replica.
apiVersion: v1
kind: Service
metadata:
  name: verifyop
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: verifyop}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: http, port: 50080, targetPort: http}
