# It has no `replicas`, since autoscaling.yaml sets them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent-workers-worker
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: worker}
    spec:
      terminationGracePeriodSeconds: 40  # the drain, then time to hand steps back and send the last spans
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables would start with AGENT_WORKERS_ too
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: worker
          image: agent-workers:0.2.0
          command: [agent-workers, worker, --concurrency, "64"]
          envFrom:
            - configMapRef: {name: agent-workers}
            - secretRef: {name: agent-workers}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          # A rollout goes on only as new workers consume.
          readinessProbe:
            exec:
              command: [sh, -c, "find /tmp/healthy -newermt '10 seconds ago' | grep -q ."]
            periodSeconds: 5
            timeoutSeconds: 5
          # Five minutes: a worker waits out a server's outage by itself, and a restart would repeat its steps in flight.
          livenessProbe:
            exec:
              command: [sh, -c, "find /tmp/healthy -newermt '10 seconds ago' | grep -q ."]
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 20
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agent-workers-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: worker}
