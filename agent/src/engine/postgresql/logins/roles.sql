-- The roles that Shoal has made. $1 is the database of the owner's Secret.
select rolname::text, own.description,
       -- A User's second login is a member of its first, which has the mark.
       case own.description when 'shoal login' then (
           select min(description) from pg_auth_members join pg_shdescription on objoid = roleid
           where member = pg_authid.oid and classoid = 'pg_authid'::regclass and description like 'shoal user %'
       ) else own.description end,
       exists (select from pg_database where datname = $1 and datdba = pg_authid.oid),
       coalesce(rolpassword, ''), rolcanlogin, rolconnlimit = 0,
       extract(epoch from nullif(rolvaliduntil, 'infinity'))::float8
from pg_authid join pg_shdescription as own on own.objoid = pg_authid.oid and own.classoid = 'pg_authid'::regclass
where own.description like 'shoal %'
