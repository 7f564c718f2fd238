apiVersion: apps/v1
kind: Deployment
metadata:
  name: verifyop-proxy
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: verifyop-proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: verifyop-proxy}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 101
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nginx
          image: nginx:1.28
          command: [nginx, -e, stderr, -p, /scratch, -c, /config/nginx.conf]
          ports:
            - {name: grpc, containerPort: 50051}
          readinessProbe:
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: verifyop-proxy}
              - secret:
                  name: verifyop-tls
                  items:
                    - {key: tls.crt, path: tls/tls.crt}
                    - {key: tls.key, path: tls/tls.key}
                    - {key: ca.crt, path: tls/ca.crt}
        - name: scratch
          emptyDir: {medium: Memory}
---
apiVersion: v1
kind: Service
metadata:
  name: verifyop-proxy
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: verifyop-proxy}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
