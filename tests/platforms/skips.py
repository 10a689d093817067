"""Tests that cannot apply on a platform, and why. Patterns match the part of an id after tests/."""

import fnmatch
import sys

import pytest

WINDOWS = {
    "Windows has no fork, no such signals, no /proc and no Unix sockets or modes": """
        compat/test_launcher.py::test_a_failure_ends_as_it_would_have?signal*
        compat/test_processes.py::test_a_busy_loop_hears_a_signal_at_once*
        compat/test_processes.py::test_a_daemon_keeps_the_loop*
        compat/test_processes.py::test_a_signal_handler_runs_as_a_callback*
        compat/test_processes.py::test_both_sides_of_a_fork*
        compat/test_processes.py::test_closing_gives_back_the_signals*
        compat/test_processes.py::test_ctrl_c*
        compat/test_processes.py::test_multiprocessing_from_a_running_loop*-fork]
        compat/test_processes.py::test_python_m_asyncio_ps*
        compat/test_servers.py::test_a_cancelled_connection_gives_up_its_descriptor*
        compat/test_servers.py::test_a_port_is_shared_only_on_request*
        compat/test_servers.py::test_unix_sockets*
        compat/test_signal_masks.py*
        guard/test_cycles.py::test_process_pool_that_forks*
        guard/test_hazards.py::test_fork*
        guard/test_marks.py::test_signal_handlers_from_a_worker*
        guard/test_primitives.py::test_subprocesses_are_shared_and_started*
        guard/test_tools.py::test_fork*
        guard/test_tools.py::test_loop_that_fails_to_start*
        io/test_datagram.py::test_unix_datagrams*
        io/test_files.py::test_a_fifo*
        io/test_same_turn.py::test_a_fork*
        isolation/test_signals.py*
        isolation/test_turns.py::test_a_signal_handler*
        loop/test_spawn.py::test_idle_threads_do_not_wake*
        toolkit/test_blocking.py::test_a_signal_interrupts*
        toolkit/test_fs.py::test_an_open_files_metadata*
        toolkit/test_fs.py::test_directories
        toolkit/test_fs.py::test_names_and_links
        toolkit/test_fs.py::test_open_that_blocks*
    """,
    "it expects what asyncio's selector loop does; asyncio's proactor fails it too": """
        compat/test_attributes.py::test_any_attribute_may_be_assigned*
        compat/test_differences.py::test_a_call_from_the_wrong_thread_is_queued*
        compat/test_lifecycle.py::test_a_closed_loop_refuses_work*
        compat/test_lifecycle.py::test_a_running_loop_can_be_neither*
        compat/test_nesting.py::test_a_synchronous_wrapper*-False]
        compat/test_patches.py::test_a_patch_made*-_SelectorSocketTransport.write]
        compat/test_patches.py::test_a_patch_made*-socket.recv]
        compat/test_patches.py::test_a_proxy_assigned_in_front_of_a_buffered_protocol*
        compat/test_patches.py::test_a_replaced_socket_class*
        compat/test_patches.py::test_patches_made_before_the_import
        compat/test_servers.py::test_a_client_that_reset_before_it_was_accepted*
        compat/test_sockets.py::test_a_cancelled_receive_takes_no_bytes*
        io/test_datagram.py::test_a_socket_closed_behind_the_loop*
        io/test_datagram.py::test_each_datagram_has_its_sender*hosts1]
        io/test_datagram.py::test_empty_datagrams*
        io/test_datagram.py::test_errors_leave_the_endpoint_open*
        io/test_datagram.py::test_what_a_callback_schedules*
        io/test_same_turn.py::test_a_task_that_pauses*
        io/test_same_turn.py::test_many_connections_each_get*
        io/test_same_turn.py::test_nothing_is_delivered_after_closing*
        io/test_same_turn.py::test_pausing_keeps_the_bytes*
        io/test_stream.py::test_a_callback_that_raises*-data-Recorder]
        io/test_stream.py::test_a_closed_sockets_number*
        io/test_stream.py::test_a_socket_closed_behind_the_loop*
        io/test_stream.py::test_a_socket_subclass*
        io/test_stream.py::test_a_write_is_sent_before_it_returns*
        io/test_stream.py::test_accepted_connections_have_nodelay*
        io/test_stream.py::test_events_of_a_whole_connection*
        io/test_stream.py::test_use_after_the_loop_has_closed*
        io/test_stream.py::test_write_eof_waits*
        io/test_stream.py::test_wrong_data_is_refused*
    """,
    "the proof does not know Windows' paths, so such steps stay home": """
        isolation/test_proof.py::test_accepted*path.join*
        isolation/test_proof.py::test_accepted*PurePath*
    """,
    "it is about the compiled transports and the pollers, and Windows has asyncio's": """
        compat/test_differences.py::test_a_patch_does_not_reach_a_connection*
        compat/test_differences.py::test_a_transports_private_state_is_compiled*
        compat/test_differences.py::test_max_size*
        io/test_datagram.py::test_use_after_close*
        io/test_stream.py::test_wide_items_are_counted_in_bytes*
        io/test_threads.py*
        io/test_tls.py::test_a_buffer_that_changes_size*
        io/test_tls.py::test_a_bytearray_serves_as_a_buffer*
        io/test_tls.py::test_an_idle_connection_holds_no_read_buffer*
        io/test_tls.py::test_start_tls?iocp*
        loop/test_starting.py::test_hot_path_is_compiled
        toolkit/test_metrics.py::test_the_workers_pollers_are_counted
    """,
}
if sys.version_info < (3, 13):
    WINDOWS["the clock is coarse, and stock asyncio runs timers that tie in any order"] = """
        loop/test_handles.py::test_each_callback_has_a_copy*stock-call_later]
    """
# These cannot even be imported there, or have Unix in every test.
UNIX_FILES = """
    compat/test_limits.py compat/test_subprocesses.py io/test_driver.py faults interleavings load
    compat/test_poll.py
""".split()  # noqa: SIM905

RULES, IGNORED = (WINDOWS, UNIX_FILES) if sys.platform == "win32" else ({}, [])


def mark(items):
    for item in items:
        name = item.nodeid.removeprefix("tests/")
        for reason, patterns in RULES.items():
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split()):
                item.add_marker(pytest.mark.skip(reason=reason))
