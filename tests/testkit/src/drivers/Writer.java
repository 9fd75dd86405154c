// Usage: URI=... java Writer.java JDBC CONNECTIONS. Prints a connection's number for each write, and reconnects after errors.

import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.concurrent.locks.LockSupport;

class Writer {
    public static void main(String[] arguments) {
        for (int number = 0; number < Integer.parseInt(arguments[1]); number++) {
            int own = number;
            new Thread(() -> keepWriting(own)).start();
        }
    }

    static void keepWriting(int number) {
        while (true) {
            try (var connection = DriverManager.getConnection(System.getenv("URI"));
                    var insert = connection.prepareStatement("insert into beats select pg_sleep(0.25)::text")) {
                while (true) {
                    insert.execute();
                    System.out.println(number);
                }
            } catch (SQLException error) {
                System.err.println(error);
                LockSupport.parkNanos(100_000_000);
            }
        }
    }
}
