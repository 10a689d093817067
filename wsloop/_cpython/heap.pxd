from libc.stdint cimport uint64_t

cdef extern from "heap.h":
    const int SKIPPED_SCALAR "WS_SKIPPED_SCALAR"
    const int SKIPPED_LEAF "WS_SKIPPED_LEAF"
    const int KEPT_OTHER "WS_KEPT_OTHER"
    void pose_as_finished "ws_pose_as_finished"(object value)
    bint is_scalar "ws_is_scalar"(object value)
    bint is_leaf "ws_leaf_kind"(object value)
    int sift "ws_sift"(object container, bint keys, bint samples, int state, list found) except -1
    object class_attribute "ws_class_attribute"(object cls, object name, object absent)
    bint is_descriptor "ws_is_descriptor"(object value)
    object instance_dict "ws_instance_dict"(object value)
    object plain_attribute "ws_plain_attribute"(object value, object name, object absent)
    int set_plain_attribute "ws_set_plain_attribute"(object target, object name, object value, object absent) except -1
    uint64_t aliased_dict "ws_aliased_dict"(object value)
    int paused_at "ws_paused_at"(object generator)
    bint is_paused "ws_is_paused"(object generator)
    bint signal_is_pending "ws_signal_is_pending"()
    bint is_handling "ws_is_handling"(object generator)
    list frame_slots "ws_frame_slots"(object generator, object absent)
    bytes frame_image "ws_frame_image"(object generator)
    int restore_frame "ws_restore_frame"(object generator, bytes image, list dropped) except -1
    bytes flat_image "ws_flat_image"(object value)
    int restore_flat "ws_restore_flat"(object value, bytes image, list dropped) except -1
    object set_image "ws_set_image"(object value)
    int restore_set "ws_restore_set"(object value, object image) except -1
    list noticed_deaths "ws_noticed_deaths"(list holders, dict lost)
    bint is_counted "ws_is_counted"(object value)
    bint make_immortal "ws_make_immortal"(object value)
    bint defer_counting "ws_defer_counting"(object value)
