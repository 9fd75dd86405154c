-- What the source has and an import leaves behind, as one JSON object. It runs on PostgreSQL 10 and later.
with here as (select oid as id, * from pg_database where datname = current_database()),
own as (
    select classid, objid, deptype, rolname from pg_shdepend join pg_roles on pg_roles.oid = refobjid
    where dbid = (select id from here) and refclassid = 'pg_authid'::regclass
),
relations as (
    select class.oid as id, class.* from pg_class as class
    where class.oid >= 16384 and relpersistence <> 't'
      and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = class.oid and deptype = 'e')
),
stored as (
    select setrole, lower(split_part(entry, '=', 1)) as name from pg_db_role_setting, unnest(setconfig) as entry
    where setdatabase in (0, (select id from here))
),
kinds (reason, names) as (values
    ('Ownership by these roles, as everything now belongs to the database''s owner',
        array(select distinct rolname::text from own where deptype = 'o' and rolname <> session_user and rolname !~ '^pg_')),
    ('Grants and default privileges of these roles; create Users in their place',
        array(select rolname::text from own where deptype = 'a' and rolname <> session_user and rolname !~ '^pg_'
              union select pg_get_userbyid(grantee)::text from here, aclexplode(datacl)
                    where grantee <> 0 and pg_get_userbyid(grantee) <> session_user and grantee <> datdba)),
    ('Grants to PUBLIC on',
        array(select distinct id::regclass::text from relations, aclexplode(relacl) where grantee = 0)),
    ('The revocation of EXECUTE from PUBLIC, so every User may run',
        array(select routine.oid::regprocedure::text from pg_proc as routine
              where routine.oid >= 16384 and not prosecdef and proacl is not null
                and not exists (select from aclexplode(proacl) where grantee = 0)
                and not exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = routine.oid and deptype = 'e'))),
    ('The right of other roles to run these SECURITY DEFINER functions, which now run as the owner',
        array(select routine.oid::regprocedure::text from pg_proc as routine
              where routine.oid >= 16384 and prosecdef
                and not exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = routine.oid and deptype = 'e'))),
    ('Logins of these roles, which policies or user mappings name; create Users with these names',
        array(select rolname::text from pg_policy join pg_roles on pg_roles.oid = any (polroles)
              union select usename::text from pg_user_mappings where umuser <> 0)),
    ('Options of user mappings that the source''s user cannot read',
        array(select format('%I on %I', usename, srvname) from pg_user_mappings where umoptions is null)),
    ('Settings of these other roles',
        array(select distinct rolname::text from stored join pg_roles on pg_roles.oid = setrole where rolname <> session_user)),
    ('The connection limit of',
        array(select format('database %I', datname) from here where datconnlimit >= 0
              union all select format('role %I', rolname) from pg_roles where rolname = session_user and rolconnlimit >= 0)),
    ('Tablespaces, as all data is on one volume',
        array(select spcname::text from pg_tablespace where spcname <> 'pg_default'
                and oid in (select reltablespace from relations union select dattablespace from here))),
    ('Security labels of these providers',
        array(select provider from pg_seclabel union select provider from pg_shseclabel where objoid = (select id from here))),
    ('Subscriptions, which only a superuser can create',
        array(select subname::text from pg_subscription where subdbid = (select id from here))),
    ('Replication slots, whose consumers must start again',
        array(select slot_name::text from pg_replication_slots
              where database = current_database() and slot_name !~ '^shoal_[0-9a-f]+$|^pg_[0-9]+_sync_')),
    ('Prepared transactions that were not committed, by transaction ID',
        array(select transaction::text from pg_prepared_xacts where database = current_database())),
    ('Indexes that are invalid at the source',
        array(select id::regclass::text from pg_index join relations on id = indexrelid where not indisvalid and relkind = 'i')),
    ('Other databases of the source server; import each into a Database of its own',
        array(select datname::text from pg_database
              where datallowconn and not datistemplate and datname not in ('postgres', current_database())))
)
select json_build_object(
    'kinds', (select json_agg(json_build_array(reason, array(select unnest(names) order by 1))) from kinds),
    'extensions', (select coalesce(json_object_agg(extname, extversion), '{}') from pg_extension),
    'comment', (select shobj_description(id, 'pg_database') from here)
);
