//! The names, labels and paths that controllers, agents and users agree on.

/// Label that names the Database an object belongs to.
pub const DATABASE_LABEL: &str = "shoal.dev/database";
/// Pod label: `leader`, `replica`, `scratch` for one that restores beside them, or [`POOLER`]. No member is routed to by it.
pub const ROLE_LABEL: &str = "shoal.dev/role";
/// The role of a pooler's pod.
pub const POOLER: &str = "pooler";
/// Database annotation: each new value asks for one drill, now.
pub const DRILL_ANNOTATION: &str = "shoal.dev/drill";
/// Database annotation: the UID of an earlier archive of its name, in spite of which it is to start empty.
pub const IGNORE_ARCHIVE_ANNOTATION: &str = "shoal.dev/ignore-archive";
/// Database annotation: each new value asks for a new certificate authority.
pub const ROTATE_AUTHORITY_ANNOTATION: &str = "shoal.dev/rotate-authority";
/// Database annotation: each new value asks for one probe of its firewall, now.
pub const PROBE_ANNOTATION: &str = "shoal.dev/probe";
/// User annotation: each new value asks for a new password.
pub const ROTATE_ANNOTATION: &str = "shoal.dev/rotate";
/// Annotation on an object of a ChartService's kind: `true` takes over the Helm release of its name.
pub const ADOPT_ANNOTATION: &str = "shoal.dev/adopt";
/// Annotation on such an object: `true` leaves the release installed when the object is deleted.
pub const KEEP_ANNOTATION: &str = "shoal.dev/keep";
/// Annotation on such an object: `Delete` deletes the release's PVCs along with the object. They are kept otherwise.
pub const DELETION_POLICY_ANNOTATION: &str = "shoal.dev/deletion-policy";
/// Annotation on such an object: each new value tries a failed install or upgrade again.
pub const RETRY_ANNOTATION: &str = "shoal.dev/retry";
/// Label that names the ChartService which a CustomResourceDefinition, a role or a Helm release belongs to.
pub const CHART_SERVICE_LABEL: &str = "shoal.dev/chart-service";
/// Node annotation: it is a Migration that cordoned it.
pub const CORDONED_ANNOTATION: &str = "shoal.dev/cordoned";
/// Pod label: the Database whose firewall it probes. It stands in for [`DATABASE_LABEL`], as the pod is no member.
pub const PROBES_LABEL: &str = "shoal.dev/probes";
/// Label whose value is [`MANAGED_BY`] on everything that Shoal makes.
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
/// Value of [`MANAGED_BY_LABEL`].
pub const MANAGED_BY: &str = "shoal";

/// Where a pod mounts its member's volume.
pub const VOLUME_DIR: &str = "/var/lib/shoal";
/// A pod's scratch folder: configuration and sockets.
pub const RUN_DIR: &str = "/run/shoal";
/// Where the init container leaves the agent and a user database.
pub const INSTALL_DIR: &str = "/opt/shoal";
/// Where the pod of an upgrade has the earlier version's programs.
pub const EARLIER_DIR: &str = "/opt/shoal/earlier";
/// Where a pod mounts the server's certificate.
pub const TLS_DIR: &str = "/etc/shoal/tls";
/// Where a pod mounts the generated credentials.
pub const CREDENTIALS_DIR: &str = "/etc/shoal/credentials";
/// The port of the agent's health checks.
pub const AGENT_PORT: u16 = 8009;
/// The port on which the agent accepts connections that no firewall should let through.
pub const CLOSED_PORT: u16 = 8010;
/// The logical database, and its owner, of a Database that lists none.
pub const APPLICATION: &str = "app";

/// Keys of the Secrets.
pub mod keys {
    /// The logical database that the application uses.
    pub const DATABASE: &str = "database";
    /// Its owner.
    pub const USERNAME: &str = "username";
    /// The owner's password.
    pub const PASSWORD: &str = "password";
    /// The password that members use with each other.
    pub const REPLICATION_PASSWORD: &str = "replication-password";
    /// The authority's certificate.
    pub const AUTHORITY: &str = "ca.crt";
    /// A certificate.
    pub const CERTIFICATE: &str = "tls.crt";
    /// Its private key.
    pub const PRIVATE_KEY: &str = "tls.key";
    /// The way to a database's own archive.
    pub const ARCHIVE: &str = "archive.json";
    /// The way to the archive that it starts from.
    pub const SOURCE: &str = "source.json";
    /// The name of an ObjectStore's access key.
    pub const ACCESS_KEY_ID: &str = "AWS_ACCESS_KEY_ID";
    /// That key's secret.
    pub const SECRET_ACCESS_KEY: &str = "AWS_SECRET_ACCESS_KEY";
    /// An ObjectStore's recovery key.
    pub const RECOVERY_KEY: &str = "recovery.key";
}

/// The Service that reaches the leader.
pub fn read_write_service(database: &str) -> String {
    format!("{database}-rw")
}

/// The Service that reaches the replicas.
pub fn read_only_service(database: &str) -> String {
    format!("{database}-ro")
}

/// The Service that reaches the pooler.
pub fn pooled_service(database: &str) -> String {
    format!("{database}-pooled")
}

/// The headless Service that gives each member a name, where the engine's clients find the members for themselves.
pub fn members_service(database: &str) -> String {
    format!("{database}-members")
}

/// A member's name under that Service. It stays when the pod's address changes.
pub fn member_host(member: &str, database: &str, namespace: &str) -> String {
    format!("{member}.{}", service_host(&members_service(database), namespace))
}

/// A Service's name inside the cluster.
pub fn service_host(service: &str, namespace: &str) -> String {
    format!("{service}.{namespace}.svc")
}

/// The Secret that applications connect with.
pub fn binding_secret(database: &str) -> String {
    format!("{database}-app")
}

/// The Secret that holds the generated passwords.
pub fn credentials_secret(database: &str) -> String {
    format!("{database}-credentials")
}

/// The Secret that a User connects with.
pub fn user_secret(user: &str) -> String {
    format!("{user}-user")
}

/// The Secret from which a database's agents learn of its Users.
pub fn users_secret(database: &str) -> String {
    format!("{database}-users")
}

/// The Secrets that agents fetch when their Member's `secrets` changes.
pub fn fetched_secrets(database: &str) -> [String; 3] {
    [tls_secret(database), credentials_secret(database), users_secret(database)]
}

/// The Secret that holds the server's certificate and key.
pub fn tls_secret(database: &str) -> String {
    format!("{database}-tls")
}

/// The Secret that holds the database's own authority. No pod mounts it.
pub fn authority_secret(database: &str) -> String {
    format!("{database}-authority")
}

/// The Secret that lets a database's agents reach its archive.
pub fn archive_secret(database: &str) -> String {
    format!("{database}-archive")
}

/// The Secret that holds an ObjectStore's recovery key, unless it names another.
pub fn recovery_key_secret(store: &str) -> String {
    format!("{store}-recovery-key")
}

/// The Member that a drill restores into.
pub fn drill_member(database: &str) -> String {
    format!("{database}-drill")
}

/// The ServiceAccount, Role and RoleBinding of a database's agents.
pub fn agent_account(database: &str) -> String {
    format!("{database}-agent")
}

/// A Member, its pod and its claim.
pub fn member(database: &str, ordinal: u32) -> String {
    format!("{database}-{ordinal}")
}

/// The number at the end of a member's name.
pub fn ordinal(member: &str) -> Option<u32> {
    member.rsplit_once('-')?.1.parse().ok()
}
