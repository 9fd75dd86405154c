-- The indexes and partitions whose contents rest on the order of one of the collations $1, by OID and kind.
with recursive
-- Types that compare text inside their values, with a collation that an index does not name.
types (id) as (
    select rngtypid from pg_range where rngcollation = any ($1)
    union
    select reltype from pg_attribute join pg_class on pg_class.oid = attrelid
    where attcollation = any ($1) and attrelid >= 16384 and reltype <> 0 and not attisdropped
    union
    select oid from pg_type where 100::oid = any ($1) and (oid = 'jsonb'::regtype or typname = 'citext')
    union
    select outer_type from types join (
        select typelem, oid from pg_type where typelem <> 0
        union all select typbasetype, oid from pg_type where typbasetype <> 0
        union all select rngsubtype, rngtypid from pg_range
        union all select rngtypid, rngmultitypid from pg_range
        union all select atttypid, reltype from pg_attribute join pg_class on pg_class.oid = attrelid
                  where attrelid >= 16384 and attnum > 0 and reltype <> 0
    ) as nesting (inner_type, outer_type) on inner_type = id
),
keys (id, relation, columns, collations, expressions) as (
    select indexrelid, indrelid, indkey::int2[], indcollation::oid[], concat(indexprs, indpred)
    from pg_index join pg_class on pg_class.oid = indexrelid where indexrelid >= 16384 and relkind = 'i' and indisvalid
    union all
    select partrelid, partrelid, partattrs::int2[], partcollation::oid[], partexprs::text
    from pg_partitioned_table where partstrat = 'r'
),
-- The collations that each expression compares with, and the types that it handles.
mentions (id, is_collation, used) as (
    select id, found[1] like 'inputcollid%', used
    from keys, regexp_matches(expressions, ':(inputcollids?|vartype|funcresulttype) (?:\(o )?([0-9 ]+)', 'g') as found,
         unnest(string_to_array(trim(found[2]), ' ')::oid[]) as used
    where expressions <> ''
),
affected (id) as (
    select id from keys where collations && $1
    union select id from mentions where is_collation and used = any ($1)
    union select mentions.id from mentions join types on types.id = used where not is_collation
    union select keys.id from keys join pg_attribute on attrelid = relation and attnum = any (columns) join types on types.id = atttypid
)
select oid, true from pg_class join affected on id = oid where relkind = 'i' and relpersistence <> 't'
union
select leaf.oid, false
from pg_partitioned_table join affected on id = partrelid, pg_partition_tree(id) join pg_class as leaf on leaf.oid = relid
where relkind = 'r' and relpersistence <> 't'
order by 1
