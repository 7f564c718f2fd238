import Foundation

#if canImport(FoundationNetworking)
  import FoundationNetworking
#endif

/// The server gave no verdict: it is unreachable, or it rejected the request.
public struct NotCheckedError: Error, CustomStringConvertible {
  public let description: String
}

/// The settings for the server's HTTP endpoint. Calls block until the server replies.
public struct Connection: Sendable {
  public var url: String
  public var token: String
  /// Give it a delegate to trust a private certificate authority or to present a certificate.
  public var session: URLSession
  /// How long to wait for a reply. By default 120, plus 2 for each MiB sent.
  public var timeoutSeconds: Double?
  public var unreachableSeconds: Double
  public var busySeconds: Double

  public init(
    url: String = "http://127.0.0.1:50080", token: String = "", session: URLSession = .shared,
    timeoutSeconds: Double? = nil, unreachableSeconds: Double = 5, busySeconds: Double = 60
  ) {
    self.url = url
    self.token = token.trimmingCharacters(in: .whitespacesAndNewlines)
    self.session = session
    self.timeoutSeconds = timeoutSeconds
    self.unreachableSeconds = unreachableSeconds
    self.busySeconds = busySeconds
  }

  /// Sends `message`, as multipart data if there are `parts`, and returns the reply.
  func post(_ path: String, _ message: [String: Json], parts: [Data] = []) throws -> Json {
    let request = try makeRequest(path, JSONEncoder().encode(Json.object(message)), parts)
    let server = "the verifyop server at \(url)"
    var firstFailureTime: Date?
    var backoffSeconds = 0.05
    while true {
      let (problem, retrySeconds): (String, Double)
      switch send(request) {
      case .success(let (statusCode, data)):
        let reply = try? JSONDecoder().decode(Json.self, from: data)
        if statusCode == 200, let reply { return reply }
        var message = reply?["message"].string ?? ""
        if message.isEmpty {
          message = "\(url) gave HTTP status \(statusCode), and no reply of a verifyop server"
        }
        guard (502...504).contains(statusCode) else { throw NotCheckedError(description: message) }
        problem = "\(server) is still busy after several tries: \(message)"
        retrySeconds = busySeconds
      case .failure(let error) where (error as? URLError)?.code == .timedOut:
        (problem, retrySeconds) = ("\(server) did not answer within timeoutSeconds", 0)
      case .failure(let error):
        problem = "cannot reach \(server): \(error.localizedDescription)"
        retrySeconds = unreachableSeconds
      }
      let startTime = firstFailureTime ?? Date()
      firstFailureTime = startTime
      if Date().timeIntervalSince(startTime) + backoffSeconds > retrySeconds {
        throw NotCheckedError(description: problem)
      }
      Thread.sleep(forTimeInterval: backoffSeconds * .random(in: 0.7...1.3))
      backoffSeconds = min(2 * backoffSeconds, 2)
    }
  }

  private func makeRequest(_ path: String, _ json: Data, _ parts: [Data]) throws -> URLRequest {
    guard let base = URL(string: url), ["http", "https"].contains(base.scheme) else {
      throw NotCheckedError(description: "url must start with http:// or https://: \(url)")
    }
    guard token.utf8.allSatisfy({ $0 >= 0x20 && $0 < 0x7f }) else {
      throw NotCheckedError(description: "token must be one line of printable ASCII")
    }
    var request = URLRequest(url: base.appendingPathComponent(path))
    var (body, contentType) = (json, "application/json")
    if !parts.isEmpty {
      let boundary = UUID().uuidString
      (body, contentType) = (Data(), "multipart/form-data; boundary=\(boundary)")
      body.reserveCapacity(parts.reduce(json.count + 256) { $0 + $1.count + 128 })
      for (name, data) in [("request", json)] + parts.map({ ("tensor", $0) }) {
        body.append(Data("--\(boundary)\r\nContent-Disposition: form-data; name=\"\(name)\"\r\n\r\n".utf8))
        body.append(data)
        body.append(Data("\r\n".utf8))
      }
      body.append(Data("--\(boundary)--\r\n".utf8))
    }
    request.httpMethod = "POST"
    request.httpBody = body
    request.timeoutInterval = timeoutSeconds ?? Double(120 + 2 * (body.count >> 20))
    request.setValue(contentType, forHTTPHeaderField: "Content-Type")
    if !token.isEmpty { request.setValue("Bearer \(token)", forHTTPHeaderField: "Authorization") }
    return request
  }

  private func send(_ request: URLRequest) -> Result<(statusCode: Int, data: Data), any Error> {
    // The semaphore orders the accesses.
    nonisolated(unsafe) var result: Result<(statusCode: Int, data: Data), any Error>!
    let completion = DispatchSemaphore(value: 0)
    session.dataTask(with: request) { data, response, error in
      let statusCode = (response as? HTTPURLResponse)?.statusCode ?? 0
      result = error.map { .failure($0) } ?? .success((statusCode, data ?? Data()))
      completion.signal()
    }.resume()
    completion.wait()
    return result
  }
}
