-- One JSON row for each object of the schema: its name, a digest of its definition, and for a table in the publication
-- `shoal.publication`, how its rows are stored. It runs on both sides, on PostgreSQL 11 and later.
with members as (select classid, objid, deptype from pg_depend where deptype in ('e', 'i') and objid >= 16384),
relations as (
    select class.oid as id, class.* from pg_class as class join pg_namespace as schema on schema.oid = relnamespace
    where nspname !~ '^pg_' and nspname <> 'information_schema' and relkind in ('r', 'p', 'v', 'm', 'f', 'S', 'c')
      and not exists (select from members where classid = 'pg_class'::regclass and objid = class.oid and deptype = 'e')
),
objects (catalog, id, definition) as (
    select 'pg_class'::regclass, id, concat_ws(
        ' ', relpersistence, relreplident, relrowsecurity, relforcerowsecurity,
        array(
            select (attname, format_type(atttypid, atttypmod), attnotnull, attidentity, to_jsonb(field) ->> 'attgenerated',
                    (select collname from pg_collation where oid = attcollation), pg_get_expr(adbin, adrelid))::text
            from pg_attribute as field left join pg_attrdef on adrelid = attrelid and adnum = attnum
            where attrelid = id and attnum > 0 and not attisdropped order by attname
        ),
        array(select inhparent::regclass from pg_inherits where inhrelid = id order by inhseqno),
        pg_get_expr(relpartbound, id),
        case when relkind = 'p' then pg_get_partkeydef(id) when relkind in ('v', 'm') then pg_get_viewdef(id) end,
        case when relkind = 'v' then reloptions end,
        (select (seqtypid, seqstart, seqincrement, seqmin, seqmax, seqcycle) from pg_sequence where seqrelid = id)
    )
    from relations
    union all
    select 'pg_class'::regclass, indexrelid, pg_get_indexdef(indexrelid)
    from pg_index join relations on id = indrelid
    where indisvalid and not exists (select from pg_inherits where inhrelid = indexrelid)
      and not exists (select from members where classid = 'pg_class'::regclass and objid = indexrelid)
    union all
    select 'pg_constraint'::regclass, rule.oid, pg_get_constraintdef(rule.oid)
    from pg_constraint as rule join relations on id = conrelid where contype not in ('n', 't') and conislocal and conparentid = 0
    union all
    select 'pg_trigger'::regclass, trigger.oid, concat(pg_get_triggerdef(trigger.oid), tgenabled)
    from pg_trigger as trigger join relations on id = tgrelid where not tgisinternal
    union all
    select 'pg_rewrite'::regclass, rule.oid, concat(pg_get_ruledef(rule.oid), ev_enabled)
    from pg_rewrite as rule join relations on id = ev_class where rulename <> '_RETURN'
    union all
    select 'pg_policy'::regclass, policy.oid,
           (polcmd, polpermissive, polroles::regrole[], pg_get_expr(polqual, id), pg_get_expr(polwithcheck, id))::text
    from pg_policy as policy join relations on id = polrelid
    union all
    select * from (
        select 'pg_proc'::regclass as catalog, oid as id, case when prokind <> 'a' then pg_get_functiondef(oid) end
        from pg_proc where oid >= 16384
        union all
        select 'pg_type'::regclass, type.oid, concat_ws(
            ' ', format_type(nullif(typbasetype, 0), typtypmod), typnotnull, pg_get_expr(typdefaultbin, 0),
            array(select enumlabel from pg_enum where enumtypid = type.oid order by enumsortorder),
            array(select pg_get_constraintdef(oid) from pg_constraint where contypid = type.oid and contype = 'c' order by conname)
        )
        from pg_type as type where typtype in ('d', 'e', 'r')
        union all
        select 'pg_publication'::regclass, publication.oid, concat_ws(
            ' ', puballtables, pubinsert, pubupdate, pubdelete, pubtruncate,
            array(select prrelid::regclass::text collate "C" from pg_publication_rel where prpubid = publication.oid order by 1)
        )
        from pg_publication as publication where pubname !~ '^shoal_[0-9a-f]+$'
        union all
        select 'pg_ts_config'::regclass, config.oid, array(
            select (maptokentype, mapdict::regdictionary) from pg_ts_config_map where mapcfg = config.oid order by maptokentype, mapseqno
        )::text
        from pg_ts_config as config
        union all select 'pg_ts_dict'::regclass, oid, dictinitoption from pg_ts_dict
        union all select 'pg_statistic_ext'::regclass, oid, pg_get_statisticsobjdef(oid) from pg_statistic_ext
        union all select 'pg_extension'::regclass, oid, extversion from pg_extension
        union all select 'pg_foreign_server'::regclass, oid, srvoptions::text from pg_foreign_server
        union all select 'pg_operator'::regclass, oid, oprcode::regprocedure::text from pg_operator
        union all select 'pg_cast'::regclass, oid, (castfunc::regprocedure, castcontext)::text from pg_cast
        union all select 'pg_collation'::regclass, oid, null from pg_collation
        union all select 'pg_event_trigger'::regclass, oid, null from pg_event_trigger
        union all select 'pg_namespace'::regclass, oid, null from pg_namespace where nspname !~ '^pg_' and nspname <> 'public'
    ) as others
    where id >= 16384 and not exists (select from members where classid = catalog and objid = id)
),
-- Dropping an attribute of a composite type changes the stored values of that type, also if it is added again.
dropped (attributes) as (
    select string_agg(attrelid || '.' || attnum, ' ' order by attrelid, attnum)
    from pg_attribute join pg_class on pg_class.oid = attrelid
    where attisdropped and (relkind = 'c' or reltype in (select atttypid from pg_attribute where attrelid >= 16384))
),
storage as (
    -- A partition that is published through its parent has no membership of its own.
    select relid, json_build_object(
        'membership', concat(relid, ' ', member.oid), 'file', relfilenode::text,
        'columns', array(
            select concat(left(encode(sha256(textsend((attnum, attname, atttypid)::text || nested)), 'base64'), 6), case when atthasmissing then '!' end)
            from pg_attribute join pg_type on pg_type.oid = atttypid,
                 concat(case when atttypid >= 16384 and typcategory in ('A', 'C', 'R') then (table dropped) end) as nested
            where attrelid = relid and attnum > 0 and not attisdropped order by attnum
        ),
        'edits', (select coalesce(sum(xmin::text::bigint), 0)::text from pg_attribute where attrelid = relid and attnum > 0)
    ) as layout
    from (select oid, pubname from pg_publication where pubname = current_setting('shoal.publication') offset 0) as publication
    cross join pg_get_publication_tables(pubname::text) as published join pg_class on pg_class.oid = relid
    left join pg_publication_rel as member on prpubid = publication.oid and prrelid = relid
)
select json_build_array(
    type || ' ' || identity, left(encode(sha256(textsend(coalesce(definition, ''))), 'base64'), 12), layout
)::text
from objects cross join pg_identify_object(catalog, id, 0) left join storage on catalog = 'pg_class'::regclass and relid = id
where coalesce(schema, '') !~ '^pg_' and identity is not null
union all
select json_build_array('large object ' || min(oid), '', null)::text from pg_largeobject_metadata having count(*) > 0
