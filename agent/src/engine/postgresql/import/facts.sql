-- What decides whether a database can be copied and followed, as one JSON object. It runs on PostgreSQL 10 and later.
with relations as (
    select class.*, class.oid as id, format('%I.%I', nspname, relname) as name
    from pg_class as class join pg_namespace as schema on schema.oid = relnamespace
    where nspname !~ '^pg_' and nspname <> 'information_schema' and relkind in ('r', 'p', 'S')
      and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = class.oid and deptype = 'e')
),
tables as (select * from relations where relkind = 'r')
select json_build_object(
    'major', current_setting('server_version_num')::int / 10000,
    'size', pg_database_size(current_database()),
    'encoding', pg_encoding_to_char(encoding),
    'tables', (select count(*) from tables),
    'has_local_money', (-1234.5)::money::text <> '-$1,234.50' and exists (
        select from pg_attribute where attrelid >= 16384 and atttypid in (
            select oid from pg_type where 'money'::regtype in (oid, typelem, typbasetype)
        )
    ),
    'extensions', (select json_object_agg(extname, nspname) from pg_extension join pg_namespace as schema on schema.oid = extnamespace),
    'named_roles', array(
        select rolname from pg_policy join pg_roles on pg_roles.oid = any (polroles)
        union select usename from pg_user_mappings where umuser <> 0
    ),
    'column_options', array(select distinct split_part(entry, '=', 1) from pg_attribute, unnest(attoptions) as entry where attrelid in (select oid from pg_class where oid >= 16384 and relkind not in ('i', 'I'))),
    'unreadable', array(
        select name from relations
        where not has_schema_privilege(relnamespace, 'usage') or not has_table_privilege(id, 'select') or row_security_active(id)
        order by name
    ),
    'event_triggers', array(
        select evtname from pg_event_trigger as trigger
        where not exists (select from pg_depend where classid = 'pg_event_trigger'::regclass and objid = trigger.oid and deptype = 'e')
    ),
    'wal_level', current_setting('wal_level'),
    'is_standby', pg_is_in_recovery(),
    'may_publish', has_database_privilege(current_database(), 'create'),
    'free_slots', current_setting('max_replication_slots')::int - (select count(*) from pg_replication_slots),
    'has_large_objects', exists (select from pg_largeobject_metadata),
    'not_owned', array(select name from tables where not pg_has_role(relowner, 'usage') order by name),
    'unlogged', array(select name from tables where relpersistence = 'u' order by name),
    'incomparable', array(
        select distinct name from tables join pg_attribute as field on attrelid = id and attnum > 0 and not attisdropped
        where relreplident = 'f' and (
            atttypid = any ('{json, json[], xml, point, line, lseg, box, path, polygon, circle}'::regtype[])
                and not exists (select from pg_index where indrelid = id and indisprimary)
            or to_jsonb(field) ->> 'attgenerated' <> '' and current_setting('server_version_num')::int >= 180000
        ) or to_jsonb(field) ->> 'attgenerated' <> '' and current_setting('server_version_num')::int >= 180000
            and exists (select from pg_index where indrelid = id and (indisprimary or indisreplident) and attnum = any (indkey))
    ),
    'keyless', array(
        select name from tables
        where relreplident <> 'f' and relpersistence = 'p' and not exists (
            select from pg_index
            where indrelid = id and indisvalid and indimmediate
              and case relreplident when 'd' then indisprimary when 'i' then indisreplident end
        )
        order by name
    )
)
from pg_database as here where datname = current_database();
