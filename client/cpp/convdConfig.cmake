# Defines convd::client. It is compiled in your build, with your gRPC, Protobuf and Abseil, since
# no binary could match their ABI.
include(CMakeFindDependencyMacro)
find_dependency(Protobuf CONFIG)
find_dependency(gRPC CONFIG)

if(TARGET convd::client)
  return()
endif()
if(Protobuf_VERSION VERSION_LESS 23)
  set(convd_FOUND FALSE)
  set(convd_NOT_FOUND_MESSAGE
      "convd's client needs Protobuf 23 or later for its CORD fields, but found ${Protobuf_VERSION}")
  return()
endif()

function(convd_add_client)
  get_filename_component(root "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../.." ABSOLUTE)
  set(generated "${CMAKE_CURRENT_BINARY_DIR}/convd_generated")
  file(MAKE_DIRECTORY "${generated}")
  foreach(name model service local)
    list(APPEND protos "${root}/proto/convd/v1/${name}.proto")
    list(APPEND messages "${generated}/convd/v1/${name}.pb.cc" "${generated}/convd/v1/${name}.pb.h")
  endforeach()
  add_custom_command(
    OUTPUT ${messages}
    COMMAND protobuf::protoc "-I${root}/proto" "--cpp_out=${generated}" ${protos}
    DEPENDS ${protos}
    VERBATIM)

  file(GLOB_RECURSE sources "${root}/src/*.cc")
  add_library(convd_client STATIC ${sources} ${messages})
  add_library(convd::client ALIAS convd_client)
  # Most of the time goes to parsing gRPC's and Protobuf's headers, so that is done once for the
  # client's own sources. The generated ones define names that would clash.
  set_source_files_properties(${messages} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(convd_client PROPERTIES UNITY_BUILD ON POSITION_INDEPENDENT_CODE ON)
  target_compile_features(convd_client PUBLIC cxx_std_20)
  # Without it, gRPC's headers call a function that release builds of Abseil do not have.
  target_compile_definitions(convd_client PRIVATE NDEBUG)
  target_include_directories(convd_client PUBLIC "${root}/include" "${generated}" PRIVATE "${root}/src")
  target_link_libraries(convd_client PUBLIC gRPC::grpc++ protobuf::libprotobuf)
endfunction()

convd_add_client()
