-- Makes the tables and sequences `shoal.relations` logged or unlogged, as `shoal.persistence` says.
do $$
declare
    relations oid[] := current_setting('shoal.relations');
    persistence text := current_setting('shoal.persistence');
    tables regclass[] := array(select oid from pg_class where oid = any (relations) and relkind = 'r' order by oid);
    keys oid[];
    referenced oid[];
    relation regclass;
begin
    foreach relation in array tables loop
        execute format('lock table only %s', relation);
    end loop;

    -- PostgreSQL alters one table at a time, and refuses to let a logged one refer to an unlogged one even for that moment.
    -- No order satisfies a cycle of foreign keys, or a key of a partitioned table, which has no persistence to change. So
    -- until all tables are altered, these keys refer to their own tables. No other session sees that.
    select array_agg(key.oid), array_agg(confrelid) into keys, referenced
    from pg_constraint as key join pg_class as own on own.oid = conrelid join pg_class as other on other.oid = confrelid
    where contype = 'f' and (own.oid = any (relations) or other.oid = any (relations))
      and (array[own.oid, other.oid] <@ relations or conparentid <> 0 or 'p' in (own.relkind, other.relkind));
    update pg_constraint set confrelid = conrelid where oid = any (keys);
    foreach relation in array tables loop
        execute format('alter table only %s set %s', relation, persistence);
    end loop;
    update pg_constraint set confrelid = original from unnest(keys, referenced) as saved (id, original) where oid = id;

    -- A table takes the sequences that it owns along, even one that is meant to stay logged.
    for relation in
        select seqrelid from pg_sequence
        where seqrelid = any (relations) or seqrelid in (
            select objid from pg_depend
            where classid = 'pg_class'::regclass and refclassid = 'pg_class'::regclass and refobjid = any (relations)
        )
    loop
        execute format(
            'alter sequence %s set %s', relation, case when relation::oid = any (relations) then persistence else 'logged' end
        );
        -- Otherwise it would hand out its next values in the belief that the WAL covers them already.
        execute format('select setval($1, last_value, is_called) from %s', relation) using relation;
    end loop;
end
$$
