-- The version of each library that orders text on this server, as one JSON object. It runs in the database `postgres`.
select json_strip_nulls(json_build_object(
    -- The version of a tailored locale includes that of the CLDR data.
    'ICU', (
        select string_agg(pg_collation_actual_version(oid), ' ' order by collname) from pg_collation
        where collname in ('unicode', 'sv-x-icu') and collnamespace = 'pg_catalog'::regnamespace
    ),
    'libc', coalesce(
        (select max(pg_collation_actual_version(oid)) from pg_collation where collprovider = 'c'),
        (select max(pg_database_collation_actual_version(oid)) from pg_database where datlocprovider = 'c')
    ),
    -- What tells letters apart and folds their case for full-text search, pg_trgm and ltree.
    'text search', case when current_setting('server_version_num')::int >= 180000 then 'locale provider' else 'libc' end,
    -- This database's own locale has no version, although glibc has sorted it by code point only since 2.35.
    'C.UTF-8', (
        select left(encode(sha256(string_agg(int4send(point), '' order by chr(point), point)), 'hex'), 8)
        from unnest('{32,65,95,97,127,128,233,255,256,888,2047,2048,12288,20013,55295,57344,65533,65535,65536,128512,131072,200000,917505,1114111}'::int[]) as point
    )
))::text
