/* Frames of requests, replies, calls and answers, as a server and as a client would read them. */
#include "base/endian.h"
#include "rpc/framing.h"
#include "rpc/tls_channel.h"
#include "tests/fuzz/target.h"
#include "tests/support/test.h"

static void start(seed_visitor *add_seed) {
    const vv_error failure = {-ENOENT, "no such snapshot"};
    const Wire__Request request = WIRE__REQUEST__INIT;
    struct buf frames = {0};
    assert_ok(wire_encode_end(&failure, &frames, &test_error));
    add_seed(slice_from(buf_slice(&frames), WIRE_HEADER_SIZE));
    assert_ok(wire_encode(&request.base, &frames, &test_error));
    add_seed(buf_slice(&frames));

    Wire__BatchPart *part =
        WIRE_NEW(batch_part, .operations = wire_bytes(slice_of_string("operations")));
    const Wire__Call *const call =
        WIRE_CALL(COMMIT, .commit = WIRE_NEW(commit, .parts = &part, .n_parts = 1),
                  .timestamp = WIRE_NEW(hybrid_timestamp, .store = 1));
    buf_clear(&frames);
    assert_ok(wire_encode(&call->base, &frames, &test_error));
    add_seed(buf_slice(&frames));
    buf_free(&frames);
}

static void read_messages(vv_slice frames, const ProtobufCMessageDescriptor *type) {
    for (ProtobufCMessage *m;
         (m = wire_decode_within(&frames, type, CHANNEL_MAX_BODY, &test_error));) {
        VV_ASSERT(protobuf_c_message_check(m));
        protobuf_c_message_free_unpacked(m, NULL);
    }
}

static void read_frames(vv_slice frames) {
    read_messages(frames, &wire__call__descriptor);
    read_messages(frames, &wire__answer__descriptor);
    Wire__Request *request = NULL;
    for (vv_slice rest = frames; wire_decode_request(&rest, &request, &test_error) == 0;) {
        VV_ASSERT(protobuf_c_message_check(&request->base));
        wire__request__free_unpacked(request, NULL);
    }
    Wire__Reply *reply = NULL;
    for (vv_slice rest = frames; wire_decode_reply(&rest, &reply, &test_error) == 0;) {
        if (reply->kind_case == WIRE__REPLY__KIND_END)
            VV_ASSERT((wire_outcome(reply->end, &test_error) < 0) == (reply->end->error != 0));
        wire__reply__free_unpacked(reply, NULL);
    }
}

/* Once as it is, and once as the body of a sound frame. */
static void run(vv_slice input) {
    read_frames(input);
    struct buf frame = {0};
    assert_ok(wire_encode(&wire_empty()->base, &frame, &test_error));
    store_u32(frame.ptr + WIRE_HEADER_SIZE - sizeof(uint32_t), (uint32_t)input.len);
    buf_put(&frame, input);
    read_frames(buf_slice(&frame));
    buf_free(&frame);
}

const struct fuzz_target fuzz_wire = {"wire", start, run};
