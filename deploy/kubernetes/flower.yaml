apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent-workers-flower
spec:
  replicas: 1  # it keeps what it has seen in memory
  selector:
    matchLabels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: flower}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: flower}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables would start with AGENT_WORKERS_ too
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: flower
          image: agent-workers:0.2.0
          command: [agent-workers, flower, --conf, config/flowerconfig.py, --host, 0.0.0.0, --port, "5555"]
          env:
            - name: AGENT_WORKERS_REDIS_URL
              valueFrom:
                secretKeyRef: {name: agent-workers, key: AGENT_WORKERS_REDIS_URL}
            - name: FLOWER_BASIC_AUTH
              valueFrom:
                secretKeyRef: {name: agent-workers, key: FLOWER_BASIC_AUTH}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          ports:
            - {name: http, containerPort: 5555}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata:
  name: agent-workers-flower
spec:
  selector: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: flower}
  ports:
    - {name: http, port: 5555, targetPort: http}
