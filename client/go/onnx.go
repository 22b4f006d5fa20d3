package convd

import (
	"context"
	"io/fs"
	"path"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"convd/convdpb"
)

// ONNXOptions says how to import an ONNX model.
type ONNXOptions struct {
	// Name, if set, stores the model on the server's disk, and replaces any
	// model of that name.
	Name string
	// Float16 has float32 layers compute in float16. Inputs and outputs keep
	// their types.
	Float16 bool
	// FastMath allows TF32 or float16 arithmetic on float32 data.
	FastMath bool
	// Images has inputs take uint8 images, which the device normalizes.
	Images []*convdpb.ImageInput
}

// LoadONNX uploads the model in file, with the files beside it that hold its
// weights. It reads nothing outside the file's folder in files, which may come
// from [os.DirFS], [os.Root.FS] or package embed.
func (c *Client) LoadONNX(ctx context.Context, files fs.FS, file string, options ONNXOptions) (*Model, error) {
	data, err := fs.ReadFile(files, file)
	if err != nil {
		return nil, invalid("%w", err)
	}
	onnx := proto.CloneOf(&convdpb.Onnx{
		SizeBytes: int64(len(data)), ComputeFloat16: options.Float16, FastMath: options.FastMath, Images: options.Images,
	})
	for _, location := range externalLocations(data) {
		if !fs.ValidPath(path.Clean(location)) {
			return nil, invalid("the model has weights in %q, which lies outside its folder", location)
		}
		weights, err := fs.ReadFile(files, path.Join(path.Dir(file), location))
		if err != nil {
			return nil, invalid("%w", err)
		}
		onnx.ExternalFiles = append(onnx.ExternalFiles, &convdpb.ExternalFile{Location: location, SizeBytes: int64(len(weights))})
		data = append(data, weights...)
	}
	first := &convdpb.CreateModelRequest{Source: &convdpb.CreateModelRequest_Onnx{Onnx: onnx}}
	return c.create(ctx, options.Name, &upload{first: first, data: data})
}

func externalLocations(model []byte) []string {
	// ONNX's field numbers, to the external_data of initializers and attributes.
	entries := append(find(model, 7, 5, 13), find(model, 7, 1, 5, 5, 13)...)
	var locations []string
	for _, entry := range entries {
		if keys, values := find(entry, 1), find(entry, 2); len(keys) == 1 && len(values) == 1 && string(keys[0]) == "location" {
			locations = append(locations, string(values[0]))
		}
	}
	slices.Sort(locations)
	return slices.Compact(locations)
}

// find returns the bytes of each field that the numbers lead to. It stops at
// what is malformed, which the server reports.
func find(message []byte, numbers ...protowire.Number) [][]byte {
	if len(numbers) == 0 {
		return [][]byte{message}
	}
	var found [][]byte
	for {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return found
		}
		if number == numbers[0] && kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			field, _ := protowire.ConsumeBytes(message[tagLength:])
			found = append(found, find(field, numbers[1:]...)...)
		}
		message = message[length:]
	}
}
