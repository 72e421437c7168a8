from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from mfnb.core.threads import serial_blas


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_is_serial_in_a_background_thread_too_and_is_restored():
    limited = serial_blas()(blas_threads)
    assert limited() == {1}
    before = blas_threads()
    with ThreadPoolExecutor(1) as background:
        assert background.submit(limited).result() == {1}
        assert limited() == {1}
    assert blas_threads() == before
