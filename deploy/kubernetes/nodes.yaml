# Where clients begin. The Python client then calls each node by its own name.
apiVersion: v1
kind: Service
metadata:
  name: rankband
spec:
  selector: {app.kubernetes.io/name: rankband}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc}
---
# Gives each node its name. A node must reach its peers in order to become ready.
apiVersion: v1
kind: Service
metadata:
  name: nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: rankband}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc}
    - {name: peers, port: 7401, targetPort: peers}
    - {name: metrics, port: 7490, targetPort: metrics}
---
# A write needs two of a partition's three replicas.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rankband
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: rankband}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rankband
spec:
  serviceName: nodes
  replicas: 3
  # No node is ready until three have made a cluster. Updates still go one by one.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: rankband}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rankband}
    spec:
      # For the pause before SIGTERM, the handing over of primaries, and the last snapshot.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7400
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rankband}
      containers:
        - name: node
          image: rankband
          args:
            - serve
            - --config=/etc/rankband/settings/rankband.toml
            - --advertise=$(POD).nodes.rankband.svc:7400
            - --memory=$(MEMORY)
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: MEMORY
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
          envFrom:
            - secretRef: {name: rankband-s3, optional: true}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: peers, containerPort: 7401}
            - {name: metrics, containerPort: 7490}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # Lets the service stop sending new connections first.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rankband}
            - {name: settings, mountPath: /etc/rankband/settings, readOnly: true}
            - {name: tls, mountPath: /etc/rankband/tls, readOnly: true}
            - {name: token, mountPath: /etc/rankband/token, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: rankband}
        - name: tls
          secret: {secretName: rankband-tls}
        - name: token
          secret: {secretName: rankband-root-token}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
