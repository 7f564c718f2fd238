#include "engines/cudnn/resident_tensors.h"

#include <utility>

namespace verifyop::core {

Tensor ResidentTensors::Keep(const Tensor& tensor, DeviceArray array) {
  {
    const std::scoped_lock lock(mutex_);
    if (tensor.bytes() > free_bytes_) return tensor;
    free_bytes_ -= tensor.bytes();
    arrays_[tensor.data()] = std::move(array);
  }
  // The deleter holds `tensor`, so no other tensor has its address until the entry is gone.
  std::shared_ptr<const void> owner(tensor.data(),
                                    [self = shared_from_this(), tensor](const void* data) {
                                      const std::scoped_lock lock(self->mutex_);
                                      self->free_bytes_ += tensor.bytes();
                                      self->arrays_.erase(data);
                                    });
  return Tensor::Borrow(tensor.dtype(), tensor.shape(), tensor.data(), std::move(owner));
}

std::optional<DeviceArray> ResidentTensors::Find(const Tensor& tensor) {
  const std::scoped_lock lock(mutex_);
  const auto found = arrays_.find(tensor.data());
  if (found == arrays_.end() || found->second.dtype != tensor.dtype() ||
      found->second.size() != tensor.size())
    return std::nullopt;
  return found->second.WithShape(tensor.shape());
}

}  // namespace verifyop::core
