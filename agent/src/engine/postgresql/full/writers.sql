-- Ends the sessions that add to a full volume. Read-only mode does not stop a transaction that began before it, nor one
-- that asks for READ WRITE.
--   $1  when the volume reached its present level
--   $2  a pattern for the statements that are left to free space
--   $3  whether to end every session that is not local
select pg_terminate_backend(pid)
from pg_stat_activity
where (backend_type = 'client backend' or backend_type like 'logical replication%worker')
  and usename <> 'shoal_replication'
  and (usename, application_name) <> ('postgres', 'shoal-agent')
  -- Ending that wait would show readers a commit that no replica has.
  and wait_event is distinct from 'SyncRep'
  and (backend_xid is not null and state = 'active' and (query_start < $1 or query !~* $2)
       or query_start < $1 and exists (select from pg_ls_dir('base/pgsql_tmp', true, false) as file
                                       where starts_with(file, 'pgsql_tmp' || pid || '.'))
       or $3 and client_addr not in ('127.0.0.1', '::1'))
