-- Freezes the rows of the tables `shoal.relations`, which this transaction has just rewritten and still locks.
-- A rewrite stamps every row with this transaction, so an older snapshot would find the table empty. Frozen rows are
-- visible to every snapshot, as after COPY FREEZE. VACUUM cannot freeze the rows of an open transaction, and pg_surgery can.
do $$
declare
    step constant bigint := 1024;
    relation regclass;
    first_block bigint;
begin
    if not exists (select from pg_available_extensions where name = 'pg_surgery') then
        return;
    end if;
    create function pg_temp.shoal_freeze(regclass, tid[]) returns void
        as '$libdir/pg_surgery', 'heap_force_freeze' language c strict;
    for relation in
        select pg_class.oid from pg_class join pg_am on pg_am.oid = relam
        where pg_class.oid = any (current_setting('shoal.relations')::oid[]) and relkind = 'r' and amname = 'heap'
    loop
        for first_block in
            select generate_series(0, pg_relation_size(relation) / current_setting('block_size')::int - 1, step)
        loop
            execute format(
                'select pg_temp.shoal_freeze($1, array_agg(ctid)) from only %s where ctid >= $2 and ctid < $3', relation
            ) using relation, format('(%s,0)', first_block)::tid, format('(%s,0)', first_block + step)::tid;
        end loop;
    end loop;
    drop function pg_temp.shoal_freeze;
end
$$
