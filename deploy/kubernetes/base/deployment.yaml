apiVersion: apps/v1
kind: Deployment
metadata:
  name: verifyop
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: verifyop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: verifyop}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Covers the preStop sleep, draining calls and the final metrics scrape.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: verifyop}
      containers:
        - name: server
          image: verifyop
          args:
            - --listen=0.0.0.0:50051
            - --http-listen=0.0.0.0:50080
            - --http-host=verifyop.verifyop.svc
            - --tls-cert=/secrets/tls/tls.crt
            - --tls-key=/secrets/tls/tls.key
            - --token-file=/secrets/tokens/tokens
            - --metrics-listen=0.0.0.0:9464
            - --allow-remote-metrics
            - --threads=4
            - --max-memory=14GiB
            - --max-connection-seconds=120
            - --linger-seconds=35
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 50080}
            - {name: metrics, containerPort: 9464}
          # The kubelet's gRPC probe does not support TLS. The port is open only between warm-up and
          # draining, so a TCP probe is equivalent.
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            - {name: tokens, mountPath: /secrets/tokens, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: verifyop-tls}
        - name: tokens
          secret: {secretName: verifyop-tokens}
