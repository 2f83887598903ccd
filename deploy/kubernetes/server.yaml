apiVersion: v1
kind: Service
metadata:
  name: twinrun
spec:
  # A server whose disk is full is not ready, and must still be reachable for `twinrun gc`.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: twinrun-server}
  ports:
    - {name: grpc, port: 7447}
    - {name: https, port: 7448}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: twinrun-server
spec:
  # A home has one server.
  replicas: 1
  serviceName: twinrun
  selector:
    matchLabels: {app.kubernetes.io/name: twinrun-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: twinrun-server}
    spec:
      automountServiceAccountToken: false
      # A service named twinrun would otherwise set variables that begin with TWINRUN_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: twinrun
          args:
            - serve
            - --listen=0.0.0.0:7447
            - --tls-cert=/etc/twinrun/tls.crt
            - --tls-key=/etc/twinrun/tls.key
            # Well under the volume's size, so that no one job fills it.
            - --trace-limit=16GiB
          ports:
            - {name: grpc, containerPort: 7447}
            - {name: https, containerPort: 7448}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/twinrun}
            - {name: tls, mountPath: /etc/twinrun, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: twinrun-tls, defaultMode: 0440}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
