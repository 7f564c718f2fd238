apiVersion: apps/v1
kind: Deployment
metadata:
  name: verifyop
spec:
  template:
    spec:
      securityContext:
        fsGroupChangePolicy: OnRootMismatch # Otherwise each start changes every stored file.
      containers:
        - name: server
          envFrom:
            - configMapRef: {name: verifyop-store}
          volumeMounts:
            - {name: failures, mountPath: /var/lib/verifyop}
            - {name: store-tokens, mountPath: /secrets/store, readOnly: true}
      volumes:
        - name: failures
          persistentVolumeClaim: {claimName: verifyop-failures}
        - name: store-tokens
          secret: {secretName: verifyop-store-tokens}
