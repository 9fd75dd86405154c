//! A PostgreSQL module that keeps a cancelled commit from being reported as successful.
//!
//! When a commit that waits for synchronous replicas is cancelled, PostgreSQL logs a warning, makes the transaction visible
//! and tells the client that it succeeded. This module intercepts that warning. It closes the client's connection, so that the
//! outcome is unknown to the client, and goes on waiting, so that a retry cannot mistake the transaction for a durable one.
//!
//! The agent's build script compiles this file, and the agent embeds the result. It links to no library, and takes every
//! symbol from the server's process, so one build loads into PostgreSQL 16 to 18 on glibc and on musl.

#![no_std]
#![allow(non_snake_case, non_upper_case_globals)]

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
    sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst},
};

const SIGINT: c_int = 2;
const SIG_IGN: usize = 1;
const SHUT_RDWR: c_int = 2;
// PostgreSQL's message levels.
const LOG: c_int = 15;
const LOG_SERVER_ONLY: c_int = 16;
const WARNING: c_int = 19;
const ERROR: c_int = 21;

/// The first fields of PostgreSQL's `ErrorData`.
#[repr(C)]
struct Message {
    level: c_int,
    output_to_server: bool,
    output_to_client: bool,
    _hide_statement: bool,
    _hide_context: bool,
    _file: *const c_char,
    _line: c_int,
    function: *const c_char,
}

/// The first field of PostgreSQL's `Port`.
#[repr(C)]
struct Port {
    socket: c_int,
}

type LogHook = Option<unsafe extern "C" fn(*mut Message)>;
type LoginHook = Option<unsafe extern "C" fn(*mut Port, c_int)>;
type SignalHandler = Option<unsafe extern "C" fn(c_int)>;

unsafe extern "C" {
    static mut emit_log_hook: LogHook;
    static mut ClientAuthentication_hook: LoginHook;
    static mut MyProcPort: *mut Port;
    static mut XactLastRecEnd: u64;
    safe static log_min_messages: AtomicI32;
    safe static InterruptPending: AtomicI32;
    safe static ProcDiePending: AtomicI32;
    safe static QueryCancelPending: AtomicI32;

    fn GetConfigOption(name: *const c_char, missing_ok: bool, restrict_privileged: bool) -> *const c_char;
    fn SyncRepCleanupAtProcExit();
    fn SyncRepWaitForLSN(lsn: u64, is_commit: bool);
    fn write_stderr(format: *const c_char, ...);

    fn abort() -> !;
    fn atoi(text: *const c_char) -> c_int;
    fn getpid() -> c_int;
    fn shutdown(socket: c_int, how: c_int) -> c_int;
    fn signal(number: c_int, handler: *const c_void) -> SignalHandler;
}

// A PostgreSQL process has one thread, and each of these is written once, before anything reads it.
static mut NEXT_LOG_HOOK: LogHook = None;
static mut NEXT_LOGIN_HOOK: LoginHook = None;
static mut NEXT_CANCEL_HANDLER: SignalHandler = None;
/// The configured `log_min_messages`, once [`on_cancel`] has lowered that, and 0 until then.
static CONFIGURED_LEVEL: AtomicI32 = AtomicI32::new(0);
static IS_DISCONNECTED: AtomicBool = AtomicBool::new(false);

/// PostgreSQL's `Pg_magic_struct`. The last field exists from version 18 on.
#[repr(C)]
pub struct Magic {
    length: c_int,
    version: c_int,
    function_arguments: c_int,
    index_keys: c_int,
    name_length: c_int,
    float8_by_value: c_int,
    abi: [u8; 32],
    name_and_version: [usize; 2],
}

const fn magic(major: c_int) -> Magic {
    let length = if major < 18 { core::mem::offset_of!(Magic, name_and_version) } else { size_of::<Magic>() };
    let mut abi = [0; 32];
    abi.split_at_mut(10).0.copy_from_slice(b"PostgreSQL");
    Magic {
        length: length as c_int,
        version: major * 100,
        function_arguments: 100,
        index_keys: 32,
        name_length: 64,
        float8_by_value: 1,
        abi,
        name_and_version: [0; 2],
    }
}

/// Names the server's own version if the declarations above have been checked against it. Any other server refuses the module.
///
/// # Safety
///
/// Only PostgreSQL may call this, as it loads the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Pg_magic_func() -> &'static Magic {
    match unsafe { atoi(GetConfigOption(c"server_version_num".as_ptr(), false, false)) } / 10_000 {
        16 => &const { magic(16) },
        17 => &const { magic(17) },
        _ => &const { magic(18) },
    }
}

/// Installs the hooks.
///
/// # Safety
///
/// Only PostgreSQL may call this, once, as it loads the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn _PG_init() {
    unsafe {
        NEXT_LOG_HOOK = ptr::replace(&raw mut emit_log_hook, Some(on_message));
        NEXT_LOGIN_HOOK = ptr::replace(&raw mut ClientAuthentication_hook, Some(on_login));
    }
}

/// A backend has installed its signal handlers by the time that it authenticates its client.
unsafe extern "C" fn on_login(port: *mut Port, status: c_int) {
    unsafe {
        NEXT_CANCEL_HANDLER = signal(SIGINT, on_cancel as *const c_void);
        if let Some(next) = NEXT_LOGIN_HOOK {
            next(port, status);
        }
    }
}

/// Orders message levels as the server log does, where `LOG` lies between `ERROR` and `FATAL`.
fn severity(level: c_int) -> c_int {
    if matches!(level, LOG | LOG_SERVER_ONLY) { 2 * ERROR + 1 } else { 2 * level }
}

/// PostgreSQL calls the log hook only for messages that `log_min_messages` lets through. Every cancellation arrives as
/// SIGINT, that of a `statement_timeout` too, so this is early enough to let warnings through.
unsafe extern "C" fn on_cancel(number: c_int) {
    if severity(log_min_messages.load(SeqCst)) > severity(WARNING) {
        CONFIGURED_LEVEL.store(log_min_messages.load(SeqCst), SeqCst);
        log_min_messages.store(WARNING, SeqCst);
    }
    if let Some(next) = unsafe { NEXT_CANCEL_HANDLER } {
        unsafe { next(number) };
    }
}

unsafe extern "C" fn on_message(message: *mut Message) {
    unsafe {
        let Message { level, function, .. } = *message;
        // The function's name identifies the warning in every language.
        let ends_wait = level == WARNING && !function.is_null() && CStr::from_ptr(function) == c"SyncRepWaitForLSN";
        if ends_wait && !IS_DISCONNECTED.load(SeqCst) {
            IS_DISCONNECTED.store(true, SeqCst);
            ((*message).output_to_server, (*message).output_to_client) = (false, false);
            return disconnect_and_wait();
        }
        if log_min_messages.load(SeqCst) == WARNING && severity(level) < severity(CONFIGURED_LEVEL.load(SeqCst)) {
            (*message).output_to_server = false;
        } else if let Some(next) = NEXT_LOG_HOOK {
            next(message);
        }
    }
}

/// Returns once the replicas have the transaction, or the backend is terminated. The backend then exits.
///
/// The client is sent no error: that would also flush the `CommandComplete` that the extended protocol has already queued.
unsafe fn disconnect_and_wait() {
    unsafe {
        if !MyProcPort.is_null() {
            shutdown((*MyProcPort).socket, SHUT_RDWR);
        }
        signal(SIGINT, ptr::without_provenance(SIG_IGN));
        QueryCancelPending.store(0, SeqCst);
        write_stderr(
            c"[%d] a commit was interrupted while it waited for replicas, so its client was disconnected\n".as_ptr(),
            getpid(),
        );
        // This leaves the queue of waiting backends, which the second wait joins again.
        SyncRepCleanupAtProcExit();
        SyncRepWaitForLSN(XactLastRecEnd, false);
        ProcDiePending.store(1, SeqCst);
        InterruptPending.store(1, SeqCst);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { abort() }
}
