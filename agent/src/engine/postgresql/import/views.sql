-- The materialized views to fill, each after those that it reads. $1 lists those that are not populated at the source,
-- which are filled only if another one reads them.
with recursive reads (id, depth) as (
    select oid, 0 from pg_class where relkind = 'm' and oid::regclass::text <> all ($1)
    union
    select refobjid, depth + 1
    from reads join pg_rewrite as rule on ev_class = id and rulename = '_RETURN'
    join pg_depend on classid = 'pg_rewrite'::regclass and objid = rule.oid and refclassid = 'pg_class'::regclass and refobjid <> id
    where depth < 100
)
select id::regclass::text from reads join pg_class on oid = id where relkind = 'm' group by id order by max(depth) desc, id
