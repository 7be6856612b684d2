const bytesOf = (data) => unescape(encodeURIComponent(toJson(data))).length;
