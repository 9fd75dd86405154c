# Prints the roles, and each database's dump and answers. $1 is the way, $2 the queries, and $3 names one database or is empty.
set -eu
way=$1 queries=$2 only=$3
case $way in
# docs/import.md: everything comes to belong to the owner, and roles and grants are not copied.
Import) options='--no-owner --no-privileges' ;;
# docs/backups.md and docs/changes.md: unlogged tables come back empty.
*) options='--no-unlogged-table-data' ;;
esac
sql() { psql --no-psqlrc --quiet --no-align --tuples-only --set ON_ERROR_STOP=1 --set "way=$way" "$@"; }

if [ -z "$only" ]; then
    echo '@@ roles'
    # A copy has passwords of its own for Shoal's roles. The queries cover those of the other roles.
    pg_dumpall --globals-only --no-role-passwords
fi
databases=${only:-$(sql --dbname postgres --command 'select datname from pg_database where datallowconn order by 1')}
echo "$databases" | while read -r database; do
    export PGDATABASE="$database"
    echo "@@ dump $database"
    # The queries cover large objects, whose entries in a dump depend on their owners and on the version.
    pg_dump --encoding UTF8 --no-large-objects --load-via-partition-root $options
    echo "@@ answers $database"
    echo "$queries" | sql
done
