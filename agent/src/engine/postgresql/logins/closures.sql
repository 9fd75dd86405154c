-- For each way in which one of the databases $1 has been closed to its owner or its Users: its name, what was done, and the
-- statement that undoes it.
with kept as (select * from pg_database where datname = any ($1::text[]) and datconnlimit <> -2)
select datname::text, 'CONNECTION LIMIT 0', format('alter database %I connection limit -1', datname)
from kept where datconnlimit = 0
union all
select datname::text, 'ALLOW_CONNECTIONS false', format('alter database %I allow_connections true', datname)
from kept where not datallowconn
union all
select datname::text, 'REVOKE CONNECT', format('grant connect on database %I to %s', datname, string_agg(grantee::text, ', '))
from kept, unnest(array[datdba::regrole, to_regrole('shoal_read_' || oid)]) as grantee
where not has_database_privilege(grantee::oid, oid, 'connect')
group by datname
