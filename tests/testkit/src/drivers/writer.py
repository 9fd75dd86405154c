"""Usage: URI=... writer.py DRIVER CONNECTIONS. Prints a connection's number for each write, and reconnects after errors."""

import asyncio
import os
import sys
import threading
import time

URI = os.environ["URI"]
INSERT = "insert into beats select pg_sleep(0.25)::text"


def libpq(written):
    import psycopg

    with psycopg.connect(URI, autocommit=True) as connection:
        while True:
            connection.execute(INSERT)
            written()


def asyncpg(written):
    import asyncpg

    async def write():
        connection = await asyncpg.connect(URI)
        try:
            while True:
                await connection.fetch(INSERT)
                written()
        finally:
            connection.terminate()

    asyncio.run(write())


def redis_py(written):
    import redis

    with redis.from_url(URI) as client:
        while True:
            client.blpop("empty", 0.25)
            client.incr("beats")
            written()


def pymongo(written):
    import pymongo

    # A MongoClient reconnects by itself, and an application keeps it for life.
    beats = pymongo.MongoClient(URI).get_default_database().beats
    while True:
        try:
            beats.insert_one({})
            written()
        except pymongo.errors.PyMongoError as error:
            print(repr(error), file=sys.stderr)
        time.sleep(0.25)


def keep_writing(write, number):
    while True:
        try:
            write(lambda: os.write(1, b"%d\n" % number))
        except Exception as error:
            print(repr(error), file=sys.stderr)
            time.sleep(0.1)


driver = {"libpq": libpq, "asyncpg": asyncpg, "redis-py": redis_py, "pymongo": pymongo}[sys.argv[1]]
for number in range(1, int(sys.argv[2])):
    threading.Thread(target=keep_writing, args=(driver, number), daemon=True).start()
keep_writing(driver, 0)
