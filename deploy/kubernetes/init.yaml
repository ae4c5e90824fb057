# Makes a cluster of the nodes. Running it again changes nothing.
apiVersion: batch/v1
kind: Job
metadata:
  name: rankband-init
spec:
  # A job cannot be changed, so it must be gone before a later apply names another image.
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: init
          image: rankband
          args:
            - cluster
            - init
            # Not the service rankband, which has no ready node yet.
            - --address=rankband-0.nodes.rankband.svc:7400
            - --ca=/etc/rankband/tls/ca.crt
            - --token-file=/etc/rankband/token/root.token
            - --wait-for=3
            - --timeout=600
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/rankband/tls, readOnly: true}
            - {name: token, mountPath: /etc/rankband/token, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: rankband-tls
            items: [{key: ca.crt, path: ca.crt}]
        - name: token
          secret: {secretName: rankband-root-token}
