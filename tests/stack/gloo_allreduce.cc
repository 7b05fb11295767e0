// SPDX-License-Identifier: BSD-2-Clause
// gloo_allreduce RANK SIZE DIRECTORY: a checked allreduce among ranks that meet in DIRECTORY.
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <cstdlib>
#include <iostream>
#include <numeric>
#include <vector>

namespace ibverbs = gloo::transport::ibverbs;

constexpr int COUNT = 1 << 18;

// Gloo's barrier does not wait for its own sends, yet a buffer aborts if it ends with one pending.
struct FinalBarrier : gloo::BarrierAllToAll {
	using BarrierAllToAll::BarrierAllToAll;

	void run() override
	{
		BarrierAllToAll::run();
		for (auto &buffer : sendBuffers_)
			buffer->waitSend();
	}
};

int main(int argc, char **argv)
{
	if (argc != 4)
		return EXIT_FAILURE;

	const int rank = std::stoi(argv[1]);
	const int size = std::stoi(argv[2]);
	gloo::rendezvous::FileStore store(argv[3]);
	auto device = ibverbs::CreateDevice({ ibverbs::getDeviceNames().at(0), 1, 0 });
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
	std::vector<int> data(COUNT);

	context->connectFullMesh(store, device);
	std::iota(data.begin(), data.end(), rank);

	gloo::AllreduceRingChunked<int> allreduce(context, { data.data() }, COUNT);
	FinalBarrier barrier(context);

	allreduce.run();
	barrier.run();
	for (int i = 0; i < COUNT; i++) {
		if (data[i] != size * (size - 1) / 2 + i * size) {
			std::cerr << "element " << i << " is " << data[i] << '\n';
			return EXIT_FAILURE;
		}
	}
	std::cout << "rank " << rank << " passed\n";
	return EXIT_SUCCESS;
}
