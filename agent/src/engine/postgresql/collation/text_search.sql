-- The indexes whose contents rest on how full-text search, pg_trgm or ltree folds case, by OID. From PostgreSQL 18 on they
-- ask the database's locale provider, and before that libc.
with types (pattern) as (
    select string_agg(oid::text, '|') from pg_type where typname in ('tsvector', 'tsquery')
)
select indexrelid, true
from pg_index join pg_class on pg_class.oid = indexrelid, types
where indexrelid >= 16384 and relkind = 'i' and relpersistence <> 't' and indisvalid
  and (select datlocprovider <> 'c' from pg_database where datname = current_database())
  and (indclass::oid[] && array(select oid from pg_opclass where opcname ~ '_(trgm|ltree)_ops$' and opcmethod <> 403)
       or concat(indexprs, indpred) ~ (':(funcresulttype|consttype) (' || pattern || ') '))
