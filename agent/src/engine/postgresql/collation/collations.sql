-- This database's collations, each with the library that it sorts by, and whether its recorded version is outdated.
select id, is_outdated,
       case when provider = 'i' then 'ICU'
            when provider = 'c' and collate_name ilike 'C.%' then 'C.UTF-8'
            when provider = 'c' and collate_name not in ('C', 'POSIX') then 'libc' end as library
from (
    select oid, collprovider, collcollate,
           collprovider in ('c', 'i') and collversion is distinct from pg_collation_actual_version(oid)
    from pg_collation where collprovider <> 'd'
    union all
    -- 100 is the OID of the collation "default".
    select 100::oid, datlocprovider, datcollate,
           datcollversion is distinct from pg_database_collation_actual_version(oid)
    from pg_database where datname = current_database()
) as collations (id, provider, collate_name, is_outdated)
