# Runs before a release's pods. A Job can't be changed, so delete the last one before applying it again.
apiVersion: batch/v1
kind: Job
metadata:
  name: agent-workers-migrate
spec:
  backoffLimit: 4
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables would start with AGENT_WORKERS_ too
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: migrate
          image: agent-workers:0.2.0
          command: [agent-workers, migrate]
          envFrom:
            - configMapRef: {name: agent-workers}
            - secretRef: {name: agent-workers}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
