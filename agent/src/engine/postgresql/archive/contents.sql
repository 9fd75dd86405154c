-- The objects of one database, each with a digest of the catalog rows that define it, and the file of a relation's data.
-- A row's xmin tells apart two versions with the same contents. Nothing here locks a user's relation or runs their code.
with parts (relation, part) as (
    select attrelid, concat_ws(' ', xmin, attnum, md5(convert_to(attname, getdatabaseencoding())), atttypid, atttypmod,
                               attcollation, attnotnull, attidentity, attgenerated, attisdropped) from pg_attribute
    union all select adrelid, concat(xmin, pg_attrdef) from pg_attrdef
    union all select conrelid, concat(xmin, pg_constraint) from pg_constraint
    union all select indexrelid, concat(xmin, pg_index) from pg_index
    union all select inhrelid, concat(xmin, pg_inherits) from pg_inherits
    union all select polrelid, concat(xmin, pg_policy) from pg_policy
    union all select ev_class, concat(xmin, pg_rewrite) from pg_rewrite where ev_class >= 16384
    union all select seqrelid, concat(xmin, pg_sequence) from pg_sequence
    union all select tgrelid, concat(xmin, pg_trigger) from pg_trigger
), digests as (
    select relation, string_agg(md5(part), '' order by md5(part) collate "C") as digest
    from parts where relation >= 16384 group by relation
), objects (name, definition, file) as (
    select case when relkind in ('i', 'I') then 'index' when relkind = 'S' then 'sequence'
                when relkind in ('v', 'm') then 'view' else 'table' end || ' ' || pg_class.oid::regclass,
           concat_ws(' ', pg_class.xmin, pg_class.oid, relkind, relam, relowner, relfilenode, relrowsecurity, relacl, reloptions, digest),
           case when relpersistence = 'p' then pg_relation_filepath(pg_class.oid) end
    from pg_class left join digests on relation = pg_class.oid
    where pg_class.oid >= 16384 and relpersistence <> 't' and relkind <> 'c'
    union all
    select 'function ' || oid::regprocedure, concat(xmin, pg_proc), null from pg_proc
    where oid >= 16384 and pronamespace::regnamespace::text !~ '^pg_temp'
    union all
    select 'type ' || oid::regtype, concat(xmin, pg_type), null from pg_type
    where oid >= 16384 and typtype in ('d', 'e', 'r') and typnamespace::regnamespace::text !~ '^pg_temp'
    union all select 'schema ' || quote_ident(nspname), concat(xmin, pg_namespace), null from pg_namespace
    union all select 'extension ' || quote_ident(extname), concat(xmin, pg_extension), null from pg_extension
)
select convert_to(name, getdatabaseencoding()), 'defined as ' || left(md5(definition), 12), file from objects
