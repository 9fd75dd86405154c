-- The database's locale and then each collation in use, as one JSON row each, with the order in which it sorts the array
-- `shoal.sample`. It runs on PostgreSQL 10 and later.
with collations (rank, name, is_system, definition) as (
    select 0, 'pg_catalog."default"', false, jsonb_build_object(
        'provider', coalesce(found ->> 'datlocprovider', 'c'), 'collate', datcollate, 'ctype', datctype,
        'locale', coalesce(found ->> 'datlocale', found ->> 'daticulocale'), 'rules', found ->> 'daticurules'
    )
    from pg_database as here, to_jsonb(here) as found where datname = current_database()
    union all
    select 1, format('%s.%I', collnamespace::regnamespace, collname), collnamespace = 'pg_catalog'::regnamespace, jsonb_build_object(
        'provider', collprovider, 'collate', coalesce(collcollate, 'C'), 'ctype', coalesce(collctype, 'C'),
        'locale', coalesce(found ->> 'colllocale', found ->> 'colliculocale', collcollate::text), 'rules', found ->> 'collicurules',
        'is_nondeterministic', coalesce(found ->> 'collisdeterministic' = 'false', false)
    )
    from pg_collation as one, to_jsonb(one) as found
    where collprovider <> 'd' and collnamespace::regnamespace::text !~ '^pg_temp' and (
        collnamespace <> 'pg_catalog'::regnamespace
        or one.oid in (select refobjid from pg_depend where refclassid = 'pg_collation'::regclass and deptype = 'n')
    )
)
select format(
    'select %L::jsonb || jsonb_build_object(''order'', array_agg(position order by word collate %s, position))
     from unnest(current_setting(''shoal.sample'')::text[]) with ordinality as sample (word, position)',
    definition || jsonb_build_object('name', name, 'is_system', is_system), name
)
from collations order by rank, name \gexec
