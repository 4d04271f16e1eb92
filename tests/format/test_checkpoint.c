#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "format/checkpoint.h"
#include "format/folder.h"
#include "format/inputs.h"
#include "support/check.h"

#define TENSOR(name, offsets) "'" name "':{'dtype':'F32','shape':[1],'data_offsets':[" offsets "]}"

static rp_path join(const rp_path *folder, const char *name) {
    rp_path path;
    check_ok(rp_path_join(&path, folder->text, name, &check_error));
    return path;
}

static rp_path write_sharded(void) {
    const rp_path folder = scratch_create();
    write_safetensors(&folder, "one", "{" TENSOR("c", "0,4") "," TENSOR("a", "4,8") "}", 8);
    write_safetensors(&folder, "two", "{" TENSOR("b", "0,4") "}", 4);
    write_json(&folder, RP_INDEX_FILE,
               "\xEF\xBB\xBF{'weight_map':{'c':'one','b':'two','a':'one'}}");
    return folder;
}

static rp_status try_open(const rp_path *folder) {
    rp_checkpoint *checkpoint;
    const rp_status status = rp_checkpoint_open(folder->text, &checkpoint, &check_error);
    assert_int_equal(checkpoint != NULL, status == RP_OK);
    rp_checkpoint_close(&checkpoint);
    return status;
}

TEST(shards_give_tensors_in_order_and_strays_are_ignored) {
    const rp_path folder = write_sharded();
    write_json(&folder, "consolidated.safetensors", "junk");
    rp_checkpoint *checkpoint;
    check_ok(rp_checkpoint_open(folder.text, &checkpoint, &check_error));
    assert_int_equal(rp_checkpoint_count(checkpoint), 3);
    for (size_t i = 0; i < 3; i++) {
        const char name[] = {(char)('a' + i), '\0'};
        const rp_tensor *tensor = rp_checkpoint_at(checkpoint, i);
        assert_string_equal(tensor->name, name);
        assert_ptr_equal(rp_checkpoint_find(checkpoint, name), tensor);
        assert_memory_equal(tensor->data, i == 0 ? "\4\5\6\7" : "\0\1\2\3", 4);
    }
    assert_null(rp_checkpoint_find(checkpoint, "d"));
    rp_checkpoint_close(&checkpoint);
    scratch_remove(&folder);
}

TEST(a_bad_index_is_refused_by_name) {
    const struct {
        const char *index;
        rp_status status;
        const char *words;
    } cases[] = {
        {"{", RP_INVALID, "index.json: invalid JSON"},
        {"{}", RP_INVALID, "index.json: 'weight_map' lists no tensors"},
        {"{'weight_map':[]}", RP_INVALID, "'weight_map' must be an object"},
        {"{'weight_map':{'a':'gone'}}", RP_NOT_FOUND, "lacks gone, which"},
        {"{'weight_map':{'d':'one'}}", RP_INVALID, "one lacks tensor 'd'"},
        {"{'weight_map':{'a':'one','c':'two'}}", RP_INVALID, "two lacks tensor 'c'"},
        {"{'weight_map':{'b':'two','a':'copy'}}", RP_INVALID, "tensor 'b' is in both"},
        {"{'weight_map':{'a':'../one'}}", RP_INVALID, "'../one' of tensor 'a' must be a file"},
        {"{'weight_map':{'a':'/one'}}", RP_INVALID, "beside the index"},
        {"{'weight_map':{'a':'x/../../one'}}", RP_INVALID, "beside the index"},
        {"{'weight_map':{'a':'..'}}", RP_INVALID, "beside the index"},
        {"{'weight_map':{'a':'one\\u0000'}}", RP_INVALID, "beside the index"},
        {"{'weight_map':{'a':1}}", RP_INVALID, "beside the index"},
    };
    const rp_path folder = write_sharded();
    write_safetensors(&folder, "copy", "{" TENSOR("b", "0,4") "}", 4);
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        write_json(&folder, RP_INDEX_FILE, cases[i].index);
        check_fails(try_open(&folder), cases[i].status, cases[i].words);
    }
    scratch_remove(&folder);
}

TEST(a_folder_without_usable_weights_says_what_it_has) {
    const struct {
        const char *file, *content;
        rp_status status;
        const char *words;
    } cases[] = {
        {"README.md", "", RP_NOT_FOUND, "has no model.safetensors; name a folder"},
        {"openvino_model.xml", "", RP_UNSUPPORTED, "only openvino_model.xml: OpenVINO IR"},
        {"pytorch_model.bin", "", RP_UNSUPPORTED, "only pytorch_model.bin: PyTorch weights"},
        {"model-q8_0.gguf", "", RP_INVALID, "model-q8_0.gguf: ends at byte 0"},
        {"model-1-of-2.safetensors", "", RP_UNSUPPORTED, "need their " RP_INDEX_FILE},
        {RP_WEIGHTS_FILE, "", RP_INVALID, "model.safetensors: ends at byte 0"},
        {RP_WEIGHTS_FILE, "version https://git-lfs.github.com/spec/v1\n", RP_INVALID, "git lfs"},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        const rp_path folder = scratch_create();
        write_json(&folder, cases[i].file, cases[i].content);
        check_fails(try_open(&folder), cases[i].status, cases[i].words);
        scratch_remove(&folder);
    }
    const rp_path folder = scratch_create(), link = join(&folder, RP_WEIGHTS_FILE);
    assert_int_equal(symlink("gone", link.text), 0);
    check_fails(try_open(&folder), RP_NOT_FOUND, "a link to a file that is gone");
    scratch_remove(&folder);
    check_fails(try_open(&folder), RP_NOT_FOUND, "cannot open the folder");
}

typedef struct {
    rp_digest location, stamp;
} identity;

static identity identify(const rp_path *folder) {
    rp_checkpoint *checkpoint;
    check_ok(rp_checkpoint_open(folder->text, &checkpoint, &check_error));
    const identity result = {rp_checkpoint_location(checkpoint), rp_checkpoint_stamp(checkpoint)};
    rp_checkpoint_close(&checkpoint);
    return result;
}

TEST(the_location_ignores_spelling_and_the_stamp_sees_a_replaced_file) {
    const rp_path folder = write_sharded(), other = write_sharded(), alias = join(&other, "a b");
    assert_int_equal(symlink(folder.text, alias.text), 0);
    const identity first = identify(&folder), aliased = identify(&alias), copy = identify(&other);
    assert_memory_equal(&first, &aliased, sizeof first);
    assert_false(rp_digest_equal(&first.location, &copy.location));

    /* The same header, size and time of modification, as `cp -p` would leave. */
    const rp_path old = join(&folder, "two"), new = join(&other, "two");
    struct stat info;
    assert_int_equal(stat(old.text, &info), 0);
    const struct timespec times[] = {info.st_atim, info.st_mtim};
    assert_int_equal(utimensat(AT_FDCWD, new.text, times, 0), 0);
    assert_int_equal(rename(new.text, old.text), 0);
    const identity second = identify(&folder);
    assert_true(rp_digest_equal(&first.location, &second.location));
    assert_false(rp_digest_equal(&first.stamp, &second.stamp));
    scratch_remove(&folder);
    scratch_remove(&other);
}

TEST(any_allocation_may_fail) {
    const rp_path folders[] = {write_sharded(), scratch_create(), scratch_create()};
    write_safetensors(&folders[2], RP_WEIGHTS_FILE,
                      "{'a.weight':{'dtype':'F8_E4M3','shape':[2,2],'data_offsets':[4,8]}," TENSOR(
                          "a.weight_scale", "0,4") "}",
                      8);
    write_json(&folders[2], "config.json", "{'quantization_config':{'quant_method':'fp8'}}");
    write_safetensors(&folders[1], RP_WEIGHTS_FILE, "{" TENSOR("a", "0,4") "}", 4);
    for (size_t i = 0; i < RP_COUNT(folders); i++) {
        int failures = 0;
        for (rp_status status = RP_NO_MEMORY; status != RP_OK; failures++) {
            rp_alloc_fail_after(failures);
            status = try_open(&folders[i]);
            rp_alloc_fail_after(-1);
            if (status != RP_OK) check_fails(status, RP_NO_MEMORY, "out of memory");
        }
        assert_true(failures > 5);
        scratch_remove(&folders[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_give_tensors_in_order_and_strays_are_ignored),
        cmocka_unit_test(a_bad_index_is_refused_by_name),
        cmocka_unit_test(a_folder_without_usable_weights_says_what_it_has),
        cmocka_unit_test(the_location_ignores_spelling_and_the_stamp_sees_a_replaced_file),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
