# Each is one run of pytest, which shows as skipped when all its tests are.
function(tctune_python_test name label)
  add_test(NAME python.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${ARGN})
  set_tests_properties(python.${name} PROPERTIES
    ENVIRONMENT "TCTUNE_BUILD=${PROJECT_BINARY_DIR};TCTUNE_NVCC=${CUDAToolkit_NVCC_EXECUTABLE}"
    LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 900
    COST 30)  # so that they start first
endfunction()

foreach(part bundle cache debugging gpu gradient host jax manual service team torch tuning)
  tctune_python_test(${part} python ${part}_test.py)
endforeach()
tctune_python_test(hardware hardware --hardware bundle_test.py gpu_test.py hardware_test.py)
set_tests_properties(python.hardware PROPERTIES RESOURCE_LOCK gpu)
