---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-deny
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
  policyTypes: [Ingress, Egress]
---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-backup
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: backup
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: backup
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"kube-system"}},"podSelector":{"matchLabels":{"k8s-app":"kube-dns"}}}]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plant
              app.kubernetes.io/instance: "north"
              app.kubernetes.io/component: postgres
      ports: [{ port: 5432 }]
---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-federation
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: federation
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: federation
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"kube-system"}},"podSelector":{"matchLabels":{"k8s-app":"kube-dns"}}}]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plant
              app.kubernetes.io/instance: "north"
              app.kubernetes.io/component: postgres
      ports: [{ port: 5432 }]
    - {"ports":[{"port":8443}],"to":[{"ipBlock":{"cidr":"198.51.100.7/32"}}]}
---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-ingest
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: ingest
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: ingest
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"kube-system"}},"podSelector":{"matchLabels":{"k8s-app":"kube-dns"}}}]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plant
              app.kubernetes.io/instance: "north"
              app.kubernetes.io/component: postgres
      ports: [{ port: 5432 }]
    - {"ports":[{"port":9093}],"to":[{"ipBlock":{"cidr":"192.0.2.0/24"}}]}
---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-migrate
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: migrate
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: migrate
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"kube-system"}},"podSelector":{"matchLabels":{"k8s-app":"kube-dns"}}}]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plant
              app.kubernetes.io/instance: "north"
              app.kubernetes.io/component: postgres
      ports: [{ port: 5432 }]
---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-tools
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: tools
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: tools
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"kube-system"}},"podSelector":{"matchLabels":{"k8s-app":"kube-dns"}}}]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plant
              app.kubernetes.io/instance: "north"
              app.kubernetes.io/component: postgres
      ports: [{ port: 5432 }]
---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-web
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: web
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: web
  policyTypes: [Ingress, Egress]
  ingress: [{ from: [{"namespaceSelector":{}}], ports: [{ port: 8050 }] }]
  egress:
    - to: [{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"kube-system"}},"podSelector":{"matchLabels":{"k8s-app":"kube-dns"}}}]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plant
              app.kubernetes.io/instance: "north"
              app.kubernetes.io/component: postgres
      ports: [{ port: 5432 }]
---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-worker
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: worker
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: worker
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"kube-system"}},"podSelector":{"matchLabels":{"k8s-app":"kube-dns"}}}]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plant
              app.kubernetes.io/instance: "north"
              app.kubernetes.io/component: postgres
      ports: [{ port: 5432 }]
---
# Source: plant/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: north-postgres
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: postgres
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: postgres
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plant
              app.kubernetes.io/instance: "north"
      ports: [{ port: 5432 }]

---
# Source: plant/templates/web.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: north-web
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: web
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: web
---
# Source: plant/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: north-config
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: config
data:
  plant.toml: |
    name = "north"
    timezone = "Europe/Rome"
  
    [units.LF1]
    process = "lf"
    steel_mass_t = 100
  
    [kafka]
    bootstrap_servers = "kafka.north.example:9093"
    topics = ["events"]
    sasl = "SCRAM-SHA-512"
    username = "north"
    password_file = "/secrets/north-kafka/password"
  
    [access]
    url = "https://twins.north.example"
  
    [federation]
    coordinator = "hub.example:8443"
    twins = ["lf-temperature"]
  
    [database]
    url = "postgresql://fedtwin@north-postgres/fedtwin"
    password_file = "/secrets/north-database/password"

---
# Source: plant/templates/partners.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: north-partners
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: partners
data:
  south: |
    -----BEGIN PUBLIC KEY-----
    MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE9qAOVtYrEUbW+JHJLI36QEnQJl81
    oguOJJ2L6jbpInlepDXyQLi6N85dwb+j3E8TDMEsCzmgZUq3hQY1QswlYA==
    -----END PUBLIC KEY-----
  west: |
    -----BEGIN PUBLIC KEY-----
    MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEJroWWcxiHlSdubYCRxx7pTiaewlx
    LTTknl6nlhCPqVWOiMv4oFWEbnwRtAKAougfy+wLtV7IpXcpg2eIIY4DQA==
    -----END PUBLIC KEY-----

---
# Source: plant/templates/backup.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: north-backup
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: backup
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 20Gi } }
---
# Source: plant/templates/postgres.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: north-postgres
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: postgres
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 20Gi } }
---
# Source: plant/templates/postgres.yaml
apiVersion: v1
kind: Service
metadata:
  name: north-postgres
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: postgres
spec:
  selector:
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: postgres
  ports: [{ name: postgres, port: 5432 }]
---
# Source: plant/templates/web.yaml
apiVersion: v1
kind: Service
metadata:
  name: north-web
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: web
spec:
  selector:
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: web
  ports: [{ name: http, port: 8050 }]
---
# Source: plant/templates/backup.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: north-tools
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: tools
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: tools
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: fedtwin
        app.kubernetes.io/name: plant
        app.kubernetes.io/instance: "north"
        app.kubernetes.io/component: tools
      annotations:
        checksum/config: 3ac83264d4a465baa3ced12a193554b2fb4b95b1441a5d3adebf937bc5d7bafe
    spec:
      affinity: # A backup under way keeps the volume on its node.
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: plant
                    app.kubernetes.io/instance: "north"
                    app.kubernetes.io/component: backup
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: plant
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: north-config }
              - configMap:
                  name: north-partners
                  items:
                    - { key: "south", path: partners/south.pub }
                    - { key: "west", path: partners/west.pub }
        - { name: secret-0, secret: { secretName: "north-database", defaultMode: 0440 } }
        - { name: backups, persistentVolumeClaim: { claimName: north-backup } }
      containers:
        - name: tools
          image: "registry.example/fedtwin:0.3.0"
          args: ["sleep","infinity"]
          resources: {"limits":{"memory":"4Gi"},"requests":{"cpu":"50m","memory":"512Mi"}}
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: plant, mountPath: /plant, readOnly: true }
            - { name: secret-0, mountPath: /secrets/north-database, readOnly: true }
            - { name: backups, mountPath: /backups }
---
# Source: plant/templates/federation.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: north-federation
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: federation
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: federation
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: fedtwin
        app.kubernetes.io/name: plant
        app.kubernetes.io/instance: "north"
        app.kubernetes.io/component: federation
      annotations:
        checksum/config: 3ac83264d4a465baa3ced12a193554b2fb4b95b1441a5d3adebf937bc5d7bafe
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: plant
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: north-config }
              - secret: { name: north-federation }
              - configMap:
                  name: north-partners
                  items:
                    - { key: "south", path: partners/south.pub }
                    - { key: "west", path: partners/west.pub }
        - { name: secret-0, secret: { secretName: "north-database", defaultMode: 0440 } }
      containers:
        - name: federation
          image: "registry.example/fedtwin:0.3.0"
          args: ["fedtwin","join"]
          resources: {"limits":{"memory":"4Gi"},"requests":{"cpu":"50m","memory":"512Mi"}}
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: plant, mountPath: /plant, readOnly: true }
            - { name: secret-0, mountPath: /secrets/north-database, readOnly: true }

---
# Source: plant/templates/roles.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: north-ingest
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: ingest
spec:
  replicas: 1
  strategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
  selector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: ingest
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: fedtwin
        app.kubernetes.io/name: plant
        app.kubernetes.io/instance: "north"
        app.kubernetes.io/component: ingest
      annotations:
        checksum/config: 3ac83264d4a465baa3ced12a193554b2fb4b95b1441a5d3adebf937bc5d7bafe
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: plant
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: north-config }
        - { name: secret-0, secret: { secretName: "north-database", defaultMode: 0440 } }
        - { name: secret-1, secret: { secretName: "north-kafka", defaultMode: 0440 } }
      containers:
        - name: ingest
          image: "registry.example/fedtwin:0.3.0"
          args: ["fedtwin","serve","--role","ingest","--host","0.0.0.0","--log-format","json"]
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"100m","memory":"384Mi"}}
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: plant, mountPath: /plant, readOnly: true }
            - { name: secret-0, mountPath: /secrets/north-database, readOnly: true }
            - { name: secret-1, mountPath: /secrets/north-kafka, readOnly: true }
          ports: [{ name: http, containerPort: 8050 }]
          # Ten minutes, for a migration or for a plug-in that compiles.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 300 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 12 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
---
# Source: plant/templates/roles.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: north-worker
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: worker
spec:
  replicas: 1
  strategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
  selector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: fedtwin
        app.kubernetes.io/name: plant
        app.kubernetes.io/instance: "north"
        app.kubernetes.io/component: worker
      annotations:
        checksum/config: 3ac83264d4a465baa3ced12a193554b2fb4b95b1441a5d3adebf937bc5d7bafe
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: plant
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: north-config }
        - { name: secret-0, secret: { secretName: "north-database", defaultMode: 0440 } }
      containers:
        - name: worker
          image: "registry.example/fedtwin:0.3.0"
          args: ["fedtwin","serve","--role","worker","--host","0.0.0.0","--log-format","json"]
          resources: {"limits":{"memory":"4Gi"},"requests":{"cpu":"500m","memory":"1Gi"}}
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: plant, mountPath: /plant, readOnly: true }
            - { name: secret-0, mountPath: /secrets/north-database, readOnly: true }
          ports: [{ name: http, containerPort: 8050 }]
          # Ten minutes, for a migration or for a plug-in that compiles.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 300 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 12 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
---
# Source: plant/templates/roles.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: north-web
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: web
spec:
  replicas: 2
  strategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
  selector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: web
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: fedtwin
        app.kubernetes.io/name: plant
        app.kubernetes.io/instance: "north"
        app.kubernetes.io/component: web
      annotations:
        checksum/config: 3ac83264d4a465baa3ced12a193554b2fb4b95b1441a5d3adebf937bc5d7bafe
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: plant
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: north-config }
        - { name: secret-0, secret: { secretName: "north-database", defaultMode: 0440 } }
      containers:
        - name: web
          image: "registry.example/fedtwin:0.3.0"
          args: ["fedtwin","serve","--role","web","--host","0.0.0.0","--log-format","json"]
          resources: {"limits":{"memory":"4Gi"},"requests":{"cpu":"250m","memory":"512Mi"}}
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: plant, mountPath: /plant, readOnly: true }
            - { name: secret-0, mountPath: /secrets/north-database, readOnly: true }
          ports: [{ name: http, containerPort: 8050 }]
          # Ten minutes, for a migration or for a plug-in that compiles.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 300 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 12 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
          lifecycle: { preStop: { sleep: { seconds: 5 } } } # until the ingress has stopped sending requests

---
# Source: plant/templates/postgres.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: north-postgres
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: postgres
spec:
  serviceName: north-postgres
  replicas: 1
  podManagementPolicy: Parallel # Or a pod that cannot start would never be replaced.
  selector:
    matchLabels:
      app.kubernetes.io/name: plant
      app.kubernetes.io/instance: "north"
      app.kubernetes.io/component: postgres
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: fedtwin
        app.kubernetes.io/name: plant
        app.kubernetes.io/instance: "north"
        app.kubernetes.io/component: postgres
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      terminationGracePeriodSeconds: 120
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: shm, emptyDir: { medium: Memory } }
        - { name: data, persistentVolumeClaim: { claimName: north-postgres } }
        - { name: password, secret: { secretName: north-database, defaultMode: 0440 } }
      containers:
        - name: postgres
          image: "docker.io/library/postgres:15-bookworm"
          # The image's own script would make fedtwin a superuser, and read the password only once.
          command:
            - sh
            - -ec
            - |
              alone() { postgres --single -D "$1" -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null; }
              password=$(tr -d '\r\n' </secrets/database/password | sed "s/'/''/g")
              : "${password:?the key password of the Secret is missing or empty}"
              if [ ! -d "$PGDATA" ]; then
                rm -rf "$PGDATA.new"
                initdb "$PGDATA.new" --username=postgres --auth=reject --encoding=UTF8 --no-locale --data-checksums
                printf 'local all postgres peer\nhost fedtwin fedtwin all scram-sha-256\n' >"$PGDATA.new/pg_hba.conf"
                printf 'CREATE ROLE fedtwin LOGIN\nCREATE DATABASE fedtwin OWNER fedtwin\n' | alone "$PGDATA.new"
                mv "$PGDATA.new" "$PGDATA"
              fi
              chmod 700 "$PGDATA"
              rm -f "$PGDATA/postmaster.pid" # After a crash it names process 1, which is now this shell.
              printf "ALTER ROLE fedtwin PASSWORD '%s'\n" "$password" | alone "$PGDATA"
              exec postgres -h '*' -k /tmp -c shared_buffers=256MB -c max_connections=200
          env:
            - { name: PGDATA, value: /var/lib/postgresql/data/cluster }
            - { name: PGHOST, value: /tmp }
          ports: [{ name: postgres, containerPort: 5432 }]
          # No liveness probe: a restart would only begin a long recovery again.
          readinessProbe: { exec: { command: [pg_isready, --quiet] }, periodSeconds: 2, timeoutSeconds: 5 }
          resources: {"limits":{"memory":"2Gi"},"requests":{"cpu":"250m","memory":"512Mi"}}
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: shm, mountPath: /dev/shm }
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: password, mountPath: /secrets/database, readOnly: true }

---
# Source: plant/templates/backup.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: north-backup
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: backup
spec:
  schedule: "0 4 * * *"
  timeZone: "Europe/Rome"
  suspend: false
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels:
        app.kubernetes.io/part-of: fedtwin
        app.kubernetes.io/name: plant
        app.kubernetes.io/instance: "north"
        app.kubernetes.io/component: backup
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 21600 # Or one that hangs would keep all later ones from starting.
      template:
        metadata:
          labels:
            app.kubernetes.io/part-of: fedtwin
            app.kubernetes.io/name: plant
            app.kubernetes.io/instance: "north"
            app.kubernetes.io/component: backup
        spec:
          restartPolicy: Never
          affinity: # A ReadWriteOnce volume is shared within one node.
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels:
                      app.kubernetes.io/name: plant
                      app.kubernetes.io/instance: "north"
                      app.kubernetes.io/component: tools
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: { type: RuntimeDefault }
          volumes:
            - { name: tmp, emptyDir: {} }
            - name: plant
              projected:
                defaultMode: 0440
                sources:
                  - configMap: { name: north-config }
                  - configMap:
                      name: north-partners
                      items:
                        - { key: "south", path: partners/south.pub }
                        - { key: "west", path: partners/west.pub }
            - { name: secret-0, secret: { secretName: "north-database", defaultMode: 0440 } }
            - { name: backups, persistentVolumeClaim: { claimName: north-backup } }
          containers:
            - name: backup
              image: "registry.example/fedtwin:0.3.0"
              args: ["fedtwin","backup","--output","/backups","--keep","14"]
              resources: {"limits":{"memory":"4Gi"},"requests":{"cpu":"50m","memory":"512Mi"}}
              securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - { name: tmp, mountPath: /tmp }
                - { name: plant, mountPath: /plant, readOnly: true }
                - { name: secret-0, mountPath: /secrets/north-database, readOnly: true }
                - { name: backups, mountPath: /backups }

---
# Source: plant/templates/web.yaml
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: north-web
  labels:
    app.kubernetes.io/part-of: fedtwin
    app.kubernetes.io/name: plant
    app.kubernetes.io/instance: "north"
    app.kubernetes.io/component: web
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 600m
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
spec:
  tls:
    - hosts: ["twins.north.example"]
      secretName: north-tls
  rules:
    - host: "twins.north.example"
      http:
        paths:
          - { path: /, pathType: Prefix, backend: { service: { name: north-web, port: { name: http } } } }
