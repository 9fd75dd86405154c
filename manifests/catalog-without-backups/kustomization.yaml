# The catalog, with Plans whose databases run without backups while there is no ObjectStore named backups.
resources: [../catalog]
patches:
  - target: {group: shoal.dev, kind: Plan}
    patch: '[{"op": "replace", "path": "/spec/objectStoreOptional", "value": true}]'
