manager:
  # A whole image reference. Empty means shoal-manager:<appVersion>.
  image: ""
  # Failover runs in every replica, so with two it survives the loss of a manager's node.
  replicas: 2
  # The controllers to run, such as [database, formation]. Empty means all of them.
  controllers: []
  # A level, or a filter such as "info,shoal_controllers=debug".
  logLevel: info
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

catalog:
  # Installs the Plans postgres-dev and postgres-ha and their Releases. Databases depend on them, so they stay when this
  # is turned off or the chart is uninstalled.
  enabled: true
