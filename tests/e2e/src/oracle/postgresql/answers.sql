-- What a dump does not show, for one database. Each row is a name, a tab and a value. :way is Restore, Import or Upgrade.
\pset fieldsep '\t'
set search_path = public;
select :'way' = 'Import' as is_import, to_regclass('oracle.sequences') is not null as is_generated \gset

select 'database', json_build_array(
    pg_encoding_to_char(encoding), datcollate, datctype, datlocprovider, daticurules,
    coalesce(to_jsonb(found) ->> 'datlocale', to_jsonb(found) ->> 'daticulocale'))
from pg_database as found where datname = current_database();

-- docs/import.md: the importing user's settings go to the owner, and those of other roles are not copied.
select format('setting %s of %s', split_part(setting, '=', 1),
              case setrole when 0 then 'the database' when datdba then 'the owner' else setrole::regrole::text end),
       to_json(setting)
from pg_db_role_setting join pg_database on setdatabase in (0, pg_database.oid), unnest(setconfig) as setting
where datname = current_database() and (setrole in (0, datdba) or not :'is_import');

select 'large object ' || oid, json_build_array(md5(lo_get(oid)), obj_description(oid, 'pg_largeobject'))
from pg_largeobject_metadata;

\if :is_import
\else
    select 'database rights', json_build_array(
        datdba::regrole, datconnlimit, datistemplate, shobj_description(oid, 'pg_database'),
        array(select item::text from unnest(datacl) as item order by 1))
    from pg_database where datname = current_database();

    select 'large object rights ' || oid, json_build_array(lomowner::regrole, lomacl) from pg_largeobject_metadata;

    select 'prepared transaction ' || gid, json_build_array(transaction, prepared, owner)
    from pg_prepared_xacts where database = current_database();

    select 'password of ' || rolname, md5(rolpassword)
    from pg_authid where rolname ~* '^oracle' and current_database() = 'postgres';
\endif

-- Recovery may move a sequence ahead, by the values that its WAL record reserves, but never back. An unlogged one starts again.
\if :is_generated
    select format('sequence %I.%I', schema, name),
           case when :'is_import' then coalesce(last_value::text, 'unused')
                when handed_out is null or (last_value::numeric - handed_out) * increment_by >= 0 then 'repeats no value'
                else format('fell back from %s to %s', handed_out, last_value) end
    from oracle.sequences join pg_sequences on (schemaname, sequencename) = (schema, name)
    join pg_class on pg_class.oid = format('%I.%I', schema, name)::regclass
    where relpersistence = 'p' or :'is_import';
\endif

-- The relations whose rows must be the same. A dump fills a materialized view anew, so a stale one differs after an import.
select coalesce(array_agg(pg_class.oid), '{}') as compared
from pg_class join pg_namespace on pg_namespace.oid = relnamespace
where nspname !~ '^(pg_|information_schema$)' and relkind in ('r', 'p', 'm', 'v') and relispopulated
  and case when :'is_import' then relname <> 'stale' else relpersistence = 'p' end
  and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = pg_class.oid and deptype = 'e') \gset

-- The rows of views, which are in no dump.
select format($$select %L, count(*) || ' ' || md5(string_agg(found::text, '' order by found::text collate "C")) from %s as found$$,
              'rows of ' || oid::regclass, oid::regclass)
from pg_class where oid = any (:'compared') and relkind in ('m', 'v') \gexec

-- How many rows each partition has. Where partitions go by the hash of an enum, that follows OIDs, which an import changes.
select format('select %L, count(*) from only %s', 'rows in ' || oid::regclass, oid::regclass)
from pg_class where oid = any (:'compared') and relispartition and not (:'is_import' and relname ~ '^dishes') \gexec

-- The order and the case folding of each text column, by its own collation.
select format($$select %L, md5(string_agg(lower(%2$I::text), ',' order by %2$I, %2$I::text collate "C")) from %3$s$$,
              format('order of %s.%I', attrelid::regclass, attname), attname, attrelid::regclass)
from pg_attribute join pg_type on pg_type.oid = atttypid
where attrelid = any (:'compared') and attnum > 0 and attcollation <> 0 and typcategory = 'S' \gexec

-- The rows that each index finds for the condition in its comment.
set enable_seqscan = off;
select format('set search_path = %s, public', relnamespace::regnamespace),
       format($$select %L, count(*) || ' ' || coalesce(sum(hashtext(to_jsonb(found)::text collate "C")), 0) from %s as found where %s$$,
              'answer of ' || indexrelid::regclass, indrelid::regclass, substr(description, length('probe: ') + 1))
from pg_index join pg_class on pg_class.oid = indexrelid
join pg_description on (classoid, objoid) = ('pg_class'::regclass, indexrelid)
where indrelid = any (:'compared') and description like 'probe: %' \gexec
