-- The numbers of this database's files that hold data and belong to no relation. A transaction that is still running may
-- own some of them. Rows that pg_class has lost to damage would look the same, so then the result is empty.
with folder as (select 'base/' || oid || '/' as path from pg_database where datname = current_database()),
unlisted as materialized (
    select file::oid as filenode
    from folder, pg_ls_dir(path) as file
    where file ~ '^[0-9]+$'
    except
    select pg_relation_filenode(oid) from pg_class
)
select filenode
from folder, unlisted
where filenode >= 16384
  and (pg_stat_file(path || filenode, true)).size > 0
  and not exists (select from pg_attribute where not exists (select from pg_class where pg_class.oid = attrelid))
