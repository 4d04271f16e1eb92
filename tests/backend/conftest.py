import os
import platform

import pytest

from support.program import TOOLS, reprise, unavailable


@pytest.fixture(scope="module")
def pocl(tmp_path_factory):
    """Makes PoCL the only OpenCL device, unless REPRISE_TEST_DEVICE names one."""
    # The driver's compiler keeps memory to the end. Some of its stacks stop in C++'s library.
    leaks = tmp_path_factory.mktemp("leaks") / "suppressions"
    libraries = ["libpocl", "libLLVM", "libclang", "libstdc++", "libOpenCL", "oclgrind"]
    leaks.write_text("".join(f"leak:{name}\n" for name in libraries))
    with pytest.MonkeyPatch.context() as patch:
        # LeakSanitizer guesses the size of a loaded library's thread-local storage from its
        # address, and crashes when it guesses wrong.
        options = f"suppressions={leaks}:print_suppressions=0:intercept_tls_get_addr=0"
        patch.setenv("LSAN_OPTIONS", options)
        patch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")  # or it compiles each kernel twice
        # Each shape of model takes ten seconds to compile, so the next run finds it again.
        patch.setenv("POCL_CACHE_DIR", str(TOOLS / "pocl"))
        if platform.machine() == "x86_64":  # so that it makes the same code on every machine
            patch.setenv("POCL_KERNELLIB_NAME", "avx2")
        if "REPRISE_TEST_DEVICE" not in os.environ:
            patch.setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
        listed = reprise("devices").stdout
        if "opencl:0" not in listed:
            unavailable(f"PoCL is not found: {listed.splitlines()[-1]}")
        yield


@pytest.fixture(scope="module")
def device(pocl):
    """The flags that put a model on the device."""
    return "--device", os.environ.get("REPRISE_TEST_DEVICE", "opencl:0"), "--cache-size", "128M"
