manager:
  # A whole image reference. Empty means shoal-manager:<appVersion>.
  image: ""
  # Failover runs in every replica, so with two it survives the loss of a manager's node.
  replicas: 2
  # The controllers to run, such as [database, formation]. Empty means all of them.
  controllers: []
  # A level, or a filter such as "info,shoal_controllers=debug".
  logLevel: info
  # How many drills run at once in the whole fleet. Each takes a pod and a volume of its database's size. Empty means 2.
  drillsAtOnce:
  # Address ranges that may connect, beside the pods of its namespace, to a database that has no `allow`.
  defaultAllow: []
  # For an ObjectStore that uses the manager's own identity, such as {eks.amazonaws.com/role-arn: ...}.
  serviceAccountAnnotations: {}
  # Further environment variables, as on a container.
  env: []
  # No limits: memory grows with the number of databases, and a throttled manager fails over late.
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
  nodeSelector: {}
  tolerations: []
  # For the manager's image, such as [{name: registry}]. Database pods do not get these.
  imagePullSecrets: []

agent:
  # A whole image reference, for new databases whose Release names none. Empty means shoal-agent:<appVersion>.
  image: ""

nodeFirewall:
  # Enforces each database's `allow` with nftables on every node, for clusters that ignore NetworkPolicy.
  enabled: false
  # A whole image reference, for nodeCgroup and nodeReset too. Empty means shoal-node:<appVersion>.
  image: ""

nodeCgroup:
  # Enforces the Plans' `disk` limits on every node.
  enabled: false

nodeReset:
  # Resets clients' connections to database pods on a node that has failed, so that they reconnect within seconds. It runs on
  # every node with the host's network, NET_ADMIN and NET_RAW, and is left out if the namespace's Pod Security level forbids that.
  enabled: true

pooler:
  # A whole image reference, with PgBouncer on its PATH: later than 1.26.0, or Debian's 1.24.1-1+deb13u3 or later.
  # Empty means shoal-pooler:<appVersion>.
  image: ""

crds:
  # Upgrades the CRDs before each install and upgrade, with a Job. Without it, apply the chart's crds folder yourself.
  upgrade: true

charts:
  # Serves ChartServices from the Deployment shoal-charts, whose account may create CRDs and ClusterRoles. It has the manager's
  # image, env and placement.
  enabled: true
  # Each Helm process may use 768Mi, and one namespace runs at most two. A lower limit lets one tenant stop the others' releases.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 2Gi
  # The ClusterRoles that a ChartService's clusterRole may name, beside edit and admin.
  clusterRoles: []

monitoring:
  # Who may read the metrics of members and managers. An entry is an address range, {cidr: 192.0.2.0/24}, or pods of a namespace
  # that exists, {namespace: monitoring, podLabels: {app.kubernetes.io/name: prometheus}}. Empty means nobody.
  clients: []
  # Installs PodMonitors and alert rules, which need the Prometheus Operator, and a dashboard for Grafana's sidecar.
  enabled: false
  # Further labels on those, such as {release: prometheus}.
  labels: {}
  # The address at which your people can read docs/runbooks.md. Each alert links to its section there.
  runbooks: ""

catalog:
  # Installs the Plans postgres-dev, postgres-ha, valkey-dev, valkey-ha, redis-ha, mongodb-dev and mongodb-ha, and their
  # Releases. Databases depend on them, so they stay when this is turned off or the chart is uninstalled.
  enabled: true
  # The ObjectStore that they are backed up to, such as backups. New databases wait for it to exist, so that none starts empty
  # on a new cluster while its archive is out of sight. Set this or allowNoBackups.
  objectStore: ""
  # Lets databases start, and run without backups, while that ObjectStore does not exist. Its name then defaults to backups.
  allowNoBackups: false
  # Their onExistingArchive: Stall, Restore or Ignore. Empty means Stall, or Restore for the archives of a cluster in the
  # ObjectStore's recoverFrom.
  onExistingArchive: ""
