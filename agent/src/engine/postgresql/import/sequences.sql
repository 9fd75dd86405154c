-- For a source that is lost: PL/pgSQL statements that move each rising sequence that a column owns past that column's values.
select format('perform setval(%s, max(%I)) from %s having max(%2$I) >= %4$s', seqrelid, attname, attrelid::regclass, seqmin)
from pg_sequence
join pg_depend on classid = 'pg_class'::regclass and objid = seqrelid and refclassid = classid and deptype in ('a', 'i')
join pg_attribute on attrelid = refobjid and attnum = refobjsubid
where seqincrement > 0 and atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
