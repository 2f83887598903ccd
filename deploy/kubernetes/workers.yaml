apiVersion: apps/v1
kind: Deployment
metadata:
  name: twinrun-gpu-workers
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: twinrun-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: twinrun-worker}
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
      # A worker finishes its run when it is told to stop.
      terminationGracePeriodSeconds: 3600
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: twinrun-worker
          args: [worker, --server=twinrun:7447, --ca=/etc/twinrun/ca.crt]
          env:
            # Unlike a file, this is out of the jobs' reach once the worker has started.
            - name: TWINRUN_TOKEN
              valueFrom:
                secretKeyRef: {name: twinrun-worker, key: token}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 32Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/twinrun}
            - {name: authority, mountPath: /etc/twinrun, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: shared-memory
          emptyDir: {medium: Memory}
        - name: authority
          secret:
            secretName: twinrun-tls
            items:
              - {key: ca.crt, path: ca.crt}
---
# Jobs are other people's code. They may reach the server, the cluster's DNS and each other, and
# nothing else. Only the nodes of a run need the last.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: twinrun-workers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: twinrun-worker}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: twinrun-worker}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: twinrun-worker}
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: twinrun-server}
      ports:
        - {port: 7447}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
